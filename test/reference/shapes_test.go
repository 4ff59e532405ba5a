package reference

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/topology-guard/topology-guard/internal/stuck/graph"
)

// shapes writes a table for each struct, with its fields' comments.
type shapes struct {
	t *testing.T
	// met are the structs that a table has linked to.
	met []reflect.Type
}

func (s *shapes) table(of reflect.Type) string {
	return "\n| Field | Type | Meaning |\n|---|---|---|\n" + s.rows(of)
}

// rest returns the tables of all that were linked to, which may link to more.
func (s *shapes) rest() (text string) {
	for i := 0; i < len(s.met); i++ {
		text += "\n### " + title(s.met[i]) + "\n" + s.table(s.met[i])
	}
	return text
}

// filler follows a field's name at the start of its comment.
var filler = regexp.MustCompile(`^(is|are|says that) `)

func title(of reflect.Type) string { return filepath.Base(of.PkgPath()) + " " + of.Name() }

func (s *shapes) rows(of reflect.Type) (text string) {
	comments := s.commentsOf(of)
	for field := range of.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && field.Type == reflect.TypeFor[graph.ID]():
			text += row("those of", s.typeOf(field.Type), "The object.")
		case field.Anonymous:
			text += s.rows(field.Type)
		case field.IsExported() && name != "-":
			meaning := comments[field.Name]
			require.NotEmpty(s.t, meaning, "%s.%s needs a comment, for the page", of, field.Name)
			if rest, startsWithName := strings.CutPrefix(meaning, field.Name+" "); startsWithName {
				rest = filler.ReplaceAllString(rest, "")
				meaning = strings.ToUpper(rest[:1]) + rest[1:]
			}
			name = "`" + name + "`"
			if options != "" {
				name += "?"
			}
			text += row(name, s.typeOf(field.Type), meaning)
		}
	}
	return text
}

func (s *shapes) typeOf(of reflect.Type) string {
	switch {
	case of == reflect.TypeFor[time.Time]():
		return "time"
	case of.Kind() == reflect.Pointer:
		return s.typeOf(of.Elem())
	case of.Kind() == reflect.Slice:
		return s.typeOf(of.Elem()) + "[]"
	case of.Kind() != reflect.Struct:
		return of.Kind().String()
	case !slices.Contains(s.met, of):
		s.met = append(s.met, of)
	}
	return fmt.Sprintf("[%s](#%s)", of.Name(), strings.ToLower(strings.ReplaceAll(title(of), " ", "-")))
}

// commentsOf returns those of a struct's fields, by the field's name.
func (s *shapes) commentsOf(of reflect.Type) map[string]string {
	dir := strings.TrimPrefix(of.PkgPath(), "github.com/topology-guard/topology-guard/")
	name, _, _ := strings.Cut(of.Name(), "[")
	files, err := filepath.Glob(root + dir + "/*.go")
	require.NoError(s.t, err)
	comments := map[string]string{}
	for _, file := range files {
		source, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ParseComments)
		require.NoError(s.t, err)
		for node := range ast.Preorder(source) {
			declared, isType := node.(*ast.TypeSpec)
			if !isType || declared.Name.Name != name {
				continue
			}
			for _, field := range declared.Type.(*ast.StructType).Fields.List {
				for _, fieldName := range field.Names {
					comments[fieldName.Name] = cmp.Or(field.Comment.Text(), field.Doc.Text())
				}
			}
		}
	}
	return comments
}
