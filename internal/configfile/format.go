package configfile

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/shaper/shaper/internal/human"
	"github.com/shaper/shaper/queue"
)

// Format writes config as YAML that [Parse] reads back unchanged. It includes
// every header value, so a credential that is not a reference shows.
func Format(config queue.Config) ([]byte, error) {
	if len(config.Downstreams) == 0 {
		return []byte("downstreams: {}\n"), nil
	}
	out := []byte("downstreams:\n")
	var failed error
	// The library holds on to all it has written, so it gets one tenant at a time.
	write := func(indent, key string, value *yaml.Node) {
		var part bytes.Buffer
		encoder := yaml.NewEncoder(&part)
		encoder.SetIndent(2)
		failed = cmp.Or(failed, encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{stringNode(key), value}}), encoder.Close())
		for line := range bytes.Lines(part.Bytes()) {
			out = append(append(out, indent...), line...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(config.Downstreams)) {
		downstream := config.Downstreams[name]
		tenants := downstream.Tenants
		downstream.Tenants = nil
		keys := encode(reflect.ValueOf(downstream))
		if len(tenants) > 0 {
			keys.Content = append(keys.Content, stringNode("tenants"), &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"})
		}
		write("  ", name, keys)
		for name, tenant := range members(reflect.ValueOf(tenants)) {
			keys := encode(tenant)
			if !slices.ContainsFunc(keys.Content, func(node *yaml.Node) bool { return node.Kind != yaml.ScalarNode }) {
				keys.Style = yaml.FlowStyle
			}
			write("      ", name, keys)
		}
	}
	if failed != nil {
		return nil, fmt.Errorf("format configuration: %w", failed)
	}
	return out, nil
}

func encode(v reflect.Value) *yaml.Node {
	switch {
	case v.Kind() == reflect.String:
		return stringNode(v.String())
	case isScalar(v.Type()):
		return &yaml.Node{Kind: yaml.ScalarNode, Value: formatScalar(v)}
	case v.Kind() == reflect.Slice:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.Seq2() {
			list.Content = append(list.Content, encode(item))
		}
		return list
	}
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for key, value := range members(v) {
		mapping.Content = append(mapping.Content, stringNode(key), encode(value))
	}
	return mapping
}

func stringNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// Left to itself the library writes a bare merge key, and blocks that lose odd white space.
	if text == "<<" || strings.ContainsAny(text, "\n\u0085\u2028\u2029") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func formatScalar(v reflect.Value) string {
	if d, ok := reflect.TypeAssert[time.Duration](v); ok {
		return human.Duration(d)
	}
	return fmt.Sprint(v.Interface())
}

// members yields a map's entries by name, or the fields of a struct that are set.
func members(v reflect.Value) iter.Seq2[string, reflect.Value] {
	return func(yield func(string, reflect.Value) bool) {
		if v.Kind() == reflect.Map {
			keys := v.MapKeys()
			slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
			for _, key := range keys {
				if !yield(key.String(), v.MapIndex(key)) {
					return
				}
			}
			return
		}
		for key, field := range fieldsOf(v) {
			empty := field.IsZero() || (field.Kind() == reflect.Map || field.Kind() == reflect.Slice) && field.Len() == 0
			if !empty && !yield(key, field) {
				return
			}
		}
	}
}
