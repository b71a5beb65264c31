package configfile

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/shaper/shaper/internal/secret"
	"github.com/shaper/shaper/queue"
)

// A Change is one key that differs between two configurations. It is safe to
// show: it holds no literal header value, URL credential or control character.
type Change struct {
	// Key is a path such as downstreams.sms.rate.
	Key string `json:"key"`
	// Old is empty for a key that is added, and New for one that is removed.
	Old string `json:"old,omitzero"`
	New string `json:"new,omitzero"`
	// Effect gives the worst case of a changed limit, in plain words.
	Effect string `json:"effect,omitzero"`
}

// String gives the change on one line, marked "+", "-" or "~".
func (c Change) String() string {
	line := fmt.Sprintf("~ %s: %s -> %s", c.Key, c.Old, c.New)
	switch {
	case c.Old == "":
		line = fmt.Sprintf("+ %s: %s", c.Key, c.New)
	case c.New == "":
		line = fmt.Sprintf("- %s: %s", c.Key, c.Old)
	}
	if c.Effect != "" {
		line += " (" + c.Effect + ")"
	}
	return line
}

// Diff lists what applying next would change while current is in force. Like
// applying, it leaves out the downstreams that next does not name.
func Diff(current, next queue.Config) []Change {
	var changes []Change
	for _, name := range slices.Sorted(maps.Keys(next.Downstreams)) {
		before, existed := current.Downstreams[name]
		after := next.Downstreams[name]
		path := []string{"downstreams", name}
		var old []setting
		if existed {
			old = flatten(nil, reflect.ValueOf(before), path)
		}
		changes = append(changes, compare(old, flatten(nil, reflect.ValueOf(after), path), after)...)
	}
	return changes
}

// A setting is one value of a configuration. An item of a list counts as one.
type setting struct {
	path  []string
	value string
}

const noSettings = "{}"

func flatten(into []setting, v reflect.Value, path []string) []setting {
	switch {
	case isScalar(v.Type()):
		return append(into, setting{slices.Clone(path), formatScalar(v)})
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			var parts []string
			for _, part := range flatten(nil, v.Index(i), nil) {
				parts = append(parts, dotted(part.path)+": "+part.value)
			}
			into = append(into, setting{slices.Concat(path, []string{strconv.Itoa(i)}), "{" + strings.Join(parts, ", ") + "}"})
		}
		return into
	}
	start := len(into)
	for key, member := range members(v) {
		into = flatten(into, member, append(path, key))
	}
	if len(into) == start {
		into = append(into, setting{slices.Clone(path), noSettings})
	}
	return into
}

func (s setting) id() string { return strings.Join(s.path, "\x00") }

func compare(before, after []setting, downstream queue.Downstream) []Change {
	gone := make(map[string]setting, len(before))
	for _, s := range before {
		gone[s.id()] = s
	}
	var changes []Change
	explained := map[string]bool{}
	add := func(path []string, old, next string) {
		change := Change{Key: dotted(path), Old: old, New: next}
		// Rate, burst, margin and mode make one limit, which is explained once.
		if effect := effectOf(downstream, path[2:]); effect != "" {
			if once := dotted(path[:len(path)-1]) + effect; !explained[once] {
				change.Effect, explained[once] = effect, true
			}
		}
		changes = append(changes, change)
	}
	for _, s := range after {
		switch old, ok := gone[s.id()]; {
		case !ok:
			add(s.path, "", s.shown())
		case old.value != s.value:
			add(s.path, old.shown(), s.shown())
		}
		delete(gone, s.id())
	}
	for _, s := range before {
		if _, ok := gone[s.id()]; ok {
			add(s.path, s.shown(), "")
		}
	}
	return changes
}

// A change is logged, so it hides more than the API does.
var mask = secret.Mask{Mark: "(hidden)"}

// shown returns the value as it may appear in a terminal or a log.
func (s setting) shown() string {
	text := s.value
	switch _, key := splitScope(s.path[2:]); {
	case len(key) == 0:
	case key[0] == "headers" || key[len(key)-1] == "secret":
		text = mask.Header(key[len(key)-1], text)
	case key[len(key)-1] == "url":
		text = mask.URL(text)
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// splitScope splits a path below a downstream into the tenant settings that it
// lies in, if any, and the key within them.
func splitScope(path []string) (scope, key []string) {
	switch {
	case len(path) >= 2 && path[0] == "tenants":
		return path[:2], path[2:]
	case len(path) >= 1 && path[0] == "tenant_defaults":
		return path[:1], path[1:]
	}
	return nil, path
}
