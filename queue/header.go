package queue

import (
	"maps"
	"strings"
)

// Header holds header fields by name.
type Header map[string]string

// Get returns the value of the field with this name, in any letter case.
func (h Header) Get(name string) string {
	for key, value := range h {
		if strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// with returns h overlaid by top. It may return either of them, uncopied.
func (h Header) with(top Header) Header {
	if len(h) == 0 {
		return top
	}
	if len(top) == 0 {
		return h
	}
	merged := maps.Clone(h)
	for name, value := range top {
		maps.DeleteFunc(merged, func(key, _ string) bool { return strings.EqualFold(key, name) })
		merged[name] = value
	}
	return merged
}
