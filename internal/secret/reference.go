package secret

import (
	"errors"
	"strings"
)

const (
	opening = "${secret:"
	maxName = 128
)

// errSyntax quotes nothing, since the text around a reference may be a credential.
var errSyntax = errors.New(`"${" must start a reference such as ${secret:NAME}, ` +
	`where NAME is letters, digits, "_", "-" and "." and does not start with "."`)

// A reference is one ${secret:NAME} and the text on either side of it.
type reference struct {
	before, whole, after string
}

func (r reference) name() string { return r.whole[len(opening) : len(r.whole)-1] }

// replace returns text with each reference swapped for what value gives, which
// is not searched for further references.
func replace(text string, value func(reference) (string, error)) (string, error) {
	var out string
	for done := 0; ; {
		skip := strings.Index(text[done:], "${")
		if skip < 0 {
			return out + text[done:], nil
		}
		start := done + skip
		end := start + strings.IndexByte(text[start:], '}') + 1
		ref := reference{before: text[:start], whole: text[start:end], after: text[end:]}
		if !strings.HasPrefix(ref.whole, opening) || !validName(ref.name()) {
			return "", errSyntax
		}
		secret, err := value(ref)
		if err != nil {
			return "", err
		}
		out, done = out+text[done:start]+secret, end
	}
}

// validName admits only plain file names, so no name leads out of the folder.
func validName(name string) bool {
	return name != "" && len(name) <= maxName && name[0] != '.' && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-' && r != '.'
	})
}

// Names lists the secrets that text refers to. It fails on a "${" that starts
// no reference, which would otherwise be sent as it stands.
func Names(text string) ([]string, error) {
	var names []string
	_, err := replace(text, func(ref reference) (string, error) {
		names = append(names, ref.name())
		return "", nil
	})
	return names, err
}

// IsReference reports whether text is one reference and nothing else.
func IsReference(text string) bool {
	names, err := Names(text)
	return err == nil && len(names) == 1 && text == opening+names[0]+"}"
}
