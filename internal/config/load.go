package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/topology-guard/topology-guard/internal/text"
)

// The chart writes configMapKey alone. Configs of format versions 2 and 3 have one or two more parts beside it.
const (
	configMapKey  = "config.yaml"
	additionsPart = "additions"
	laterPart     = "later"
)

// beside names a file that is read after a config file, if it exists, such as config.additions.yaml for config.yaml.
func beside(path, part string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + "." + part + ".yaml"
}

// Load reads a config file as the service does.
func Load(path string) (*Config, error) { return Strict.Load(path) }

// Load reads the file at path and its additions, or the defaults if path is empty.
func (r Reading) Load(path string) (*Config, error) {
	_, c, err := r.LoadText(path)
	return c, err
}

// Text is a config as it was written. A part that it does not have is nil.
type Text struct {
	File      string  `json:"file"`
	Additions *string `json:"additions,omitempty"`
	Later     *string `json:"later,omitempty"`
}

func (t *Text) set(part, text string) {
	if part == additionsPart {
		t.Additions = &text
	} else {
		t.Later = &text
	}
}

// maxFile is in MiB. A ConfigMap holds one.
const maxFile = 4

// LoadText is Load for a caller that keeps the text too.
func (r Reading) LoadText(path string) (Text, *Config, error) {
	if path == "" {
		c, err := r.Parse(defaults, nil)
		return Text{}, c, err
	}
	file, err := text.ReadFile(path, maxFile)
	if err != nil {
		return Text{}, nil, fmt.Errorf("config: %w", err)
	}
	written, name := Text{File: string(file)}, path
	for _, part := range []string{additionsPart, laterPart} {
		more, err := text.ReadFile(beside(path, part), maxFile)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return Text{}, nil, fmt.Errorf("config: %w", err)
		}
		written.set(part, string(more))
		name += " with " + filepath.Base(beside(path, part))
	}
	c, err := r.ParseText(written)
	if err != nil {
		return Text{}, nil, fmt.Errorf("config %s: %w", name, err)
	}
	return written, c, nil
}

// TextOf returns the config in the data of the chart's ConfigMap.
func TextOf(data map[string]string) Text {
	text := Text{File: data[configMapKey]}
	for _, part := range []string{additionsPart, laterPart} {
		if more, ok := data[beside(configMapKey, part)]; ok {
			text.set(part, more)
		}
	}
	return text
}

// ParseText checks a config.
func (r Reading) ParseText(text Text) (*Config, error) {
	return r.parse([]byte(text.File), bytesOf(text.Additions), bytesOf(text.Later))
}

func bytesOf(part *string) []byte {
	if part == nil {
		return nil
	}
	return []byte(*part)
}

// ParseConfigMap reads the data of the chart's ConfigMap.
func (r Reading) ParseConfigMap(data map[string]string) (*Config, error) {
	return r.ParseText(TextOf(data))
}
