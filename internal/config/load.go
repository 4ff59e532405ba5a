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
	if path == "" {
		return r.Parse(defaults, nil)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("config: %w", err)
	}
	additions, err := os.ReadFile(additionsOf(path))
	if err == nil {
		path += " with " + filepath.Base(additionsOf(path))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("config: %w", err)
	}
	c, err := r.Parse(text, additions)
	if err != nil {
		return nil, fmt.Errorf("config %s: %w", path, err)
	}
	return c, nil
}

// ParseConfigMap reads the data of the chart's ConfigMap.
func (r Reading) ParseConfigMap(data map[string]string) (*Config, error) {
	var additions []byte
	if text, ok := data[additionsOf(configMapKey)]; ok {
		additions = []byte(text)
	}
	return r.Parse([]byte(data[configMapKey]), additions)
}
