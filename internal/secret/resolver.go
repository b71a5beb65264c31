package secret

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const (
	// minRedacted keeps a short secret, which ordinary text may hold by chance,
	// from spoiling answers.
	minRedacted = 8
	redacted    = "[secret]"
)

// A Resolver expands the secrets of one request and remembers them, so that it
// can take them out of the answer.
type Resolver struct {
	// Expand is usually [Store.Expand]. If it is nil, every secret is missing.
	Expand func(string) (string, error)

	used []string
}

// Text returns text with its references resolved.
func (r *Resolver) Text(text string) (string, error) { return replace(text, r.value) }

// URL resolves and parses an http or https URL. A secret that stands as a query
// value, user or password is escaped. Any other is taken as it is, so one may
// hold a path or the whole URL.
func (r *Resolver) URL(text string) (*url.URL, error) {
	resolved, err := replace(text, func(ref reference) (string, error) {
		value, err := r.value(ref)
		if ref.isQueryValue() || ref.isUserinfo() {
			if escaped := strings.ReplaceAll(url.QueryEscape(value), "+", "%20"); escaped != value {
				value = escaped
				r.Remember(value)
			}
		}
		return value, err
	})
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(resolved)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("the url, with its secrets filled in, is not an http or https URL")
	}
	return u, nil
}

func (r reference) isQueryValue() bool {
	return strings.Contains(r.before, "?") && strings.HasSuffix(r.before, "=")
}

func (r reference) isUserinfo() bool {
	_, authority, afterScheme := strings.Cut(r.before, "://")
	end := strings.IndexAny(r.after, "@/?")
	return afterScheme && !strings.ContainsAny(authority, "/?") && end >= 0 && r.after[end] == '@'
}

func (r *Resolver) value(ref reference) (string, error) {
	if r.Expand == nil {
		return "", fmt.Errorf("secret %q is missing: no source of secrets is set", ref.name())
	}
	value, err := r.Expand(ref.whole)
	r.Remember(value)
	return value, err
}

// Remember adds a value to redact, such as another encoding of a secret.
func (r *Resolver) Remember(value string) {
	if len(value) >= minRedacted {
		r.used = append(r.used, value)
	}
}

// Redact returns text without the secrets resolved so far.
func (r *Resolver) Redact(text string) string {
	for _, value := range r.used {
		text = strings.ReplaceAll(text, value, redacted)
	}
	return text
}

// RedactBytes is [Resolver.Redact] for a body, which it copies only to change.
func (r *Resolver) RedactBytes(body []byte) []byte {
	for _, value := range r.used {
		if bytes.Contains(body, []byte(value)) {
			body = bytes.ReplaceAll(body, []byte(value), []byte(redacted))
		}
	}
	return body
}
