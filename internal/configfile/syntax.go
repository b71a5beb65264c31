package configfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/shaper/shaper/queue"
)

// read decodes the one YAML document in data over what target holds.
func read[T any](name string, data []byte, target *T) (*decoder, error) {
	if len(data) > MaxSize {
		return nil, &Error{File: name, Problem: fmt.Sprintf("is larger than the limit of %v", queue.Size(MaxSize))}
	}
	if json.Valid(data) {
		data = jsonString.ReplaceAllFunc(data, requote)
	}
	found, err := documents(data)
	switch {
	case err != nil:
		return nil, syntaxError(name, data, err)
	case len(found) == 0:
		return nil, &Error{File: name, Problem: "is empty"}
	case len(found) > 1:
		return nil, &Error{File: name, Line: found[1].Line, Problem: "a second document starts here; keep everything in one"}
	}
	d := &decoder{file: name, root: found[0].Content[0], budget: maxExpanded}
	return d, d.decode(d.root, reflect.ValueOf(target).Elem(), nil)
}

// documents returns the first two documents in data that are not empty.
func documents(data []byte) ([]*yaml.Node, error) {
	var found []*yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(data)); len(found) < 2; {
		document := new(yaml.Node)
		switch err := stream.Decode(document); {
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, err
		case !isNull(document.Content[0]):
			found = append(found, document)
		}
	}
	return found, nil
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// requote respells a JSON string without the two escapes that the YAML library
// lacks: "\/" and surrogate pairs.
func requote(literal []byte) []byte {
	var text string
	_ = json.Unmarshal(literal, &text) // it is part of a valid document
	return strconv.AppendQuote(nil, text)
}

var syntaxPattern = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// syntaxHints say what is usually behind the YAML library's messages.
var syntaxHints = []struct{ message, hint string }{
	{"cannot start any token", "indent with spaces, not tabs, and quote a value that starts with @, % or `"},
	{"expected ',' or '}'", `close each "{", and inside one quote any value that holds ${secret:NAME}`},
	{"mapping values are not allowed", `check the indentation and the colon above, and quote a value that holds ": "`},
	{"expected key", "check the indentation and quotes"},
	{"expected ':'", "a key needs a colon and a space after it"},
	{"UTF-", "save the file as UTF-8"},
	{"control characters", "save the file as UTF-8"},
}

func syntaxError(file string, data []byte, err error) error {
	parts := syntaxPattern.FindStringSubmatch(err.Error())
	line, found := faultyLine(data, err)
	if !found {
		line, _ = strconv.Atoi(parts[1]) // 0 where the library gives none
	}
	problem := parts[2]
	if strings.Contains(problem, "unknown anchor") {
		// The library quotes the name, which may be a password that starts with "*".
		problem = `an alias has no anchor above it; quote a value that starts with "*"`
	}
	for _, known := range syntaxHints {
		if strings.Contains(problem, known.message) {
			problem += "; " + known.hint
		}
	}
	if before, _, found := bytes.Cut(data, []byte("\u00a0")); found {
		problem += fmt.Sprintf("; line %d holds a no-break space, which YAML does not take for a space", bytes.Count(before, []byte("\n"))+1)
	}
	return &Error{File: file, Line: line, Problem: "not valid YAML: " + problem}
}

// maxSearched bounds the files that faultyLine reads a dozen times over.
const maxSearched = 256 << 10

// faultyLine finds the first line by which data fails with err. The library's own
// figure is often the start of the enclosing block, or missing.
func faultyLine(data []byte, err error) (line int, found bool) {
	if len(data) > maxSearched {
		return 0, false
	}
	lines := slices.Collect(bytes.Lines(data))
	line = 1 + sort.Search(len(lines), func(last int) bool {
		_, sofar := documents(bytes.Join(lines[:last+1], nil))
		return sofar != nil && sofar.Error() == err.Error()
	})
	// Cutting UTF-16 at a newline's first byte spoils every part but the whole.
	return line, line <= len(lines) && !bytes.HasPrefix(data, []byte("\xff\xfe"))
}
