package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// configMapKey holds only keys that 0.1.0 knows, as its binaries refuse any other. Newer ones are in its additions.
const configMapKey = "config.yaml"

// additionsOf names the file that is read after a config file, if it exists: config.additions.yaml for config.yaml.
func additionsOf(path string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + ".additions.yaml"
}

// Load reads a config file as the service does.
func Load(path string) (*Config, error) { return Strict.Load(path) }

// Load reads the file at path and its additions, or the defaults if path is empty.
func (r Reading) Load(path string) (*Config, error) {
	_, c, err := r.LoadText(path)
	return c, err
}

// Text is a config as it was written. Additions is nil if it has none.
type Text struct {
	File      string  `json:"file"`
	Additions *string `json:"additions,omitempty"`
}

// LoadText is Load for a caller that keeps the text too.
func (r Reading) LoadText(path string) (Text, *Config, error) {
	if path == "" {
		c, err := r.Parse(defaults, nil)
		return Text{}, c, err
	}
	file, err := os.ReadFile(path)
	if err != nil {
		return Text{}, nil, fmt.Errorf("config: %w", err)
	}
	text := Text{File: string(file)}
	additions, err := os.ReadFile(additionsOf(path))
	if err == nil {
		text.Additions = new(string(additions))
		path += " with " + filepath.Base(additionsOf(path))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return Text{}, nil, fmt.Errorf("config: %w", err)
	}
	c, err := r.ParseText(text)
	if err != nil {
		return Text{}, nil, fmt.Errorf("config %s: %w", path, err)
	}
	return text, c, nil
}

// TextOf takes the data of the chart's ConfigMap.
func TextOf(data map[string]string) Text {
	text := Text{File: data[configMapKey]}
	if additions, ok := data[additionsOf(configMapKey)]; ok {
		text.Additions = &additions
	}
	return text
}

// ParseText checks a config.
func (r Reading) ParseText(text Text) (*Config, error) {
	if text.Additions == nil {
		return r.Parse([]byte(text.File), nil)
	}
	return r.Parse([]byte(text.File), []byte(*text.Additions))
}

// ParseConfigMap reads the data of the chart's ConfigMap.
func (r Reading) ParseConfigMap(data map[string]string) (*Config, error) {
	return r.ParseText(TextOf(data))
}
