// Package configfile reads, writes and compares shaper's YAML configuration.
//
// Reading is strict: whatever would be ignored, or would silently mean something
// other than it says, is an [Error] that names the file, the line and the key.
package configfile

import (
	"fmt"
	"io"
	"os"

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
