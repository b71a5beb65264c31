package configfile

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/shaper/shaper/queue"
)

// An Error is a fault in a configuration. It never holds a header's value or a
// URL, and matches [queue.ErrInvalid].
type Error struct {
	File string
	// Line counts from 1. It is 0 for a fault of the whole file.
	Line int
	// Key is a path such as downstreams.sms.limits.0.rate, or empty.
	Key     string
	Problem string
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += ":" + strconv.Itoa(e.Line)
	}
	if e.Key != "" {
		place += ": " + e.Key
	}
	return place + ": " + e.Problem
}

func (e *Error) Unwrap() error { return queue.ErrInvalid }

func (d *decoder) fail(at *yaml.Node, path []string, format string, args ...any) error {
	return &Error{File: d.file, Line: at.Line, Key: dotted(path), Problem: fmt.Sprintf(format, args...)}
}

// locate gives a [queue.InvalidError] the line of its key or, if the file leaves
// that key out, of the nearest key above it.
func (d *decoder) locate(err error) error {
	fault, ok := errors.AsType[*queue.InvalidError](err)
	if !ok {
		return &Error{File: d.file, Problem: err.Error()}
	}
	at, _ := d.find(fault.Path)
	return d.fail(at, fault.Path, "%s", fault.Problem)
}

var plainKey = regexp.MustCompile(`^[\w-]{1,64}$`)

// dotted joins a path, quoting the names that could confuse a reader or a terminal.
func dotted(path []string) string {
	parts := make([]string, len(path))
	for i, key := range path {
		if parts[i] = key; !plainKey.MatchString(key) {
			parts[i] = fmt.Sprintf("%.64q", key)
		}
	}
	return strings.Join(parts, ".")
}

// suggest names the known word nearest to a mistyped one, or else lists them all.
func suggest(word string, known []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	best, fewest := "", 2+len(word)/5
	for _, candidate := range known {
		edits := levenshtein.ComputeDistance(word, candidate)
		if len(word) > 3 && len(candidate) > 3 && (strings.HasPrefix(candidate, word) || strings.Contains(word, candidate)) {
			edits = min(edits, 1)
		}
		if edits <= fewest && edits < len(word) {
			best, fewest = candidate, edits-1
		}
	}
	if best == "" {
		return "expected one of " + strings.Join(known, ", ")
	}
	return fmt.Sprintf("did you mean %q?", best)
}
