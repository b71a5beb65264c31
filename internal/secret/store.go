// Package secret resolves the ${secret:NAME} references of a configuration, at
// the moment they are needed. Its errors name secrets and never hold their values.
package secret

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shaper/shaper/queue"
)

const (
	envPrefix   = "SHAPER_SECRET_"
	maxFileSize = 64 << 10
	// clockGrain is the coarsest modification time that file systems keep. A
	// file younger than this could change again and look the same.
	clockGrain = 2 * time.Second
)

// A Store finds the secret NAME in the variable SHAPER_SECRET_NAME or else in
// the file NAME under Dir. It is safe for concurrent use and must not be copied.
type Store struct {
	// Dir may be empty, for no files.
	Dir string

	files sync.Map // name to *file
}

// A file is a secret as last read. It serves for as long as a stat shows no change.
type file struct {
	info  fs.FileInfo
	value string
}

// Expand returns text with each reference replaced by its secret's present value.
func (s *Store) Expand(text string) (string, error) {
	return replace(text, func(ref reference) (string, error) { return s.value(ref.name()) })
}

// Missing lists, in order, the secrets that config refers to and s cannot give.
func (s *Store) Missing(config queue.Config) []string {
	used := map[string]bool{}
	note := func(header queue.Header, texts ...string) {
		for _, text := range slices.AppendSeq(texts, maps.Values(header)) {
			names, _ := Names(text) // bad syntax is for validation to report
			for _, name := range names {
				used[name] = true
			}
		}
	}
	for _, d := range config.Downstreams {
		note(d.Headers, d.URL, d.Callback.URL, d.Callback.Secret)
		note(d.TenantDefaults.Headers, d.TenantDefaults.URL)
		for _, t := range d.Tenants {
			note(t.Headers, t.URL)
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(used)), func(name string) bool {
		_, err := s.value(name)
		return err == nil
	})
}

var toVariable = strings.NewReplacer("-", "_", ".", "_")

// value counts an empty secret as missing: it is an unset variable passed on, or
// a file in the middle of being rewritten.
func (s *Store) value(name string) (string, error) {
	variable := envPrefix + strings.ToUpper(toVariable.Replace(name))
	for _, key := range [...]string{variable, envPrefix + name} {
		if value := trim(os.Getenv(key)); value != "" {
			return value, nil
		}
	}
	value, err := s.read(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		if inPath, ok := errors.AsType[*fs.PathError](err); ok {
			err = inPath.Err
		}
		return "", fmt.Errorf("secret %q cannot be read: %w", name, err)
	}
	if value == "" {
		return "", fmt.Errorf("secret %q is missing: set %s or write the file %s under --secrets-dir", name, variable, name)
	}
	return value, nil
}

func (s *Store) read(name string) (string, error) {
	if s.Dir == "" {
		return "", nil
	}
	path := filepath.Join(s.Dir, name)
	info, err := os.Stat(path)
	if err != nil {
		s.files.Delete(name)
		return "", err
	}
	if known, ok := s.files.Load(name); ok {
		if f := known.(*file); os.SameFile(f.info, info) && f.info.ModTime().Equal(info.ModTime()) && f.info.Size() == info.Size() {
			return f.value, nil
		}
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return "", fmt.Errorf("not a regular file of at most %v", queue.Size(maxFileSize))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	value := trim(string(data))
	if time.Since(info.ModTime()).Abs() > clockGrain {
		s.files.Store(name, &file{info: info, value: value})
	}
	return value, nil
}

// trim drops what editors and shells put around a value.
func trim(value string) string { return strings.TrimRight(strings.TrimPrefix(value, "\ufeff"), "\r\n") }
