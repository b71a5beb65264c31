// Package configfile reads, writes and compares shaper's YAML configuration.
//
// Reading is strict: whatever would be ignored, or would silently mean something
// other than it says, is an [Error] that names the file, the line and the key.
package configfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/shaper/shaper/queue"
)

// MaxSize is the size in bytes of the largest configuration that is read.
const MaxSize = 4 << 20

// Load reads and parses the file at path.
func Load(path string) (queue.Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return queue.Config{}, fmt.Errorf("read configuration: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return queue.Config{}, fmt.Errorf("read configuration: %w", err)
	}
	return Parse(path, data)
}

// Parse returns the valid configuration in data, with its presets expanded, or
// an [Error] that calls the file name.
func Parse(name string, data []byte) (queue.Config, error) {
	var config queue.Config
	d, err := read(name, data, &config)
	if err != nil {
		return queue.Config{}, err
	}
	if config.Downstreams == nil {
		return queue.Config{}, d.fail(d.root, []string{"downstreams"}, "is missing or empty")
	}
	if err := d.check(config); err != nil {
		return queue.Config{}, d.locate(err)
	}
	return config, nil
}

// ParseTenant returns one tenant's settings, from JSON or YAML, or an [Error].
// What depends on the downstream is left for [queue.Client.SetTenant] to check.
func ParseTenant(data []byte) (queue.Tenant, error) {
	var tenant queue.Tenant
	d, err := read("tenant", data, &tenant)
	if err != nil {
		return queue.Tenant{}, err
	}
	if err := checkEndpoint(tenant.URL, tenant.Headers); err != nil {
		return queue.Tenant{}, d.locate(err)
	}
	return tenant, nil
}

// read decodes the one YAML document in data over what target holds.
func read[T any](name string, data []byte, target *T) (*decoder, error) {
	if len(data) > MaxSize {
		return nil, &Error{File: name, Problem: fmt.Sprintf("is larger than the limit of %v", queue.Size(MaxSize))}
	}
	d := &decoder{file: name, budget: maxExpanded}
	for stream := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := stream.Decode(&document); {
		case errors.Is(err, io.EOF) && d.root == nil:
			return nil, &Error{File: name, Problem: "is empty"}
		case errors.Is(err, io.EOF):
			return d, d.decode(d.root, reflect.ValueOf(target).Elem(), nil)
		case err != nil:
			return nil, syntaxError(name, err)
		case isNull(document.Content[0]): // a stray "---" hides nothing
		case d.root != nil:
			return nil, d.fail(&document, nil, "a second document starts here; keep everything in one")
		default:
			d.root = document.Content[0]
		}
	}
}
