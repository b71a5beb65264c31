package httpapi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/queue"
)

// A value is one setting that may hold a literal credential.
type value struct {
	path []string
	// text is the setting itself, and shown is what the API may show of it.
	text, shown string
}

// A rewriter returns what is to stand in a value's place.
type rewriter func(value) string

func redacted(v value) string { return v.shown }

func (f rewriter) under(path ...string) rewriter {
	return func(v value) string {
		v.path = slices.Concat(path, v.path)
		return f(v)
	}
}

func (f rewriter) url(text string) string {
	return f(value{path: []string{"url"}, text: text, shown: redactURL(text)})
}

func (f rewriter) headers(header queue.Header) queue.Header {
	return mapValues(header, func(name, text string) string {
		return f(value{path: []string{"headers", name}, text: text, shown: redactHeader(name, text)})
	})
}

// rewriteConfig returns a copy of config with each value rewritten.
func rewriteConfig(config queue.Config, f rewriter) queue.Config {
	return queue.Config{Downstreams: mapValues(config.Downstreams, func(name string, d queue.Downstream) queue.Downstream {
		f := f.under("downstreams", name)
		d.URL, d.Headers = f.url(d.URL), f.headers(d.Headers)
		d.Callback.URL = f.under("callback").url(d.Callback.URL)
		d.Callback.Secret = f(value{path: []string{"callback", "secret"}, text: d.Callback.Secret, shown: redactText(d.Callback.Secret)})
		d.TenantDefaults = rewriteTenant(d.TenantDefaults, f.under("tenant_defaults"))
		d.Tenants = mapValues(d.Tenants, func(name string, t queue.Tenant) queue.Tenant {
			return rewriteTenant(t, f.under("tenants", name))
		})
		return d
	})}
}

func rewriteTenant(t queue.Tenant, f rewriter) queue.Tenant {
	t.URL, t.Headers = f.url(t.URL), f.headers(t.Headers)
	return t
}

func mapValues[M ~map[string]V, V any](in M, f func(string, V) V) M {
	if in == nil {
		return nil
	}
	out := make(M, len(in))
	for key, v := range in {
		out[key] = f(key, v)
	}
	return out
}

// restore puts the credentials of current back where next has a value just as
// it was shown. It refuses any other value that holds [api.Redacted].
func restore[T any](next, current T, rewrite func(T, rewriter) T) (T, error) {
	key := func(path []string, shown string) string { return fmt.Sprintf("%q %q", path, shown) }
	hidden := map[string]string{}
	rewrite(current, func(v value) string {
		hidden[key(v.path, v.shown)] = v.text
		return v.text
	})

	var err error
	next = rewrite(next, func(v value) string {
		if !strings.Contains(v.text, api.Redacted) {
			return v.text
		}
		text, ok := hidden[key(v.path, v.text)]
		if !ok {
			err = &queue.InvalidError{Path: v.path, Problem: "holds " + api.Redacted +
				", but not as it was shown for the value in force; write the real value or a ${secret:NAME} reference"}
		}
		return text
	})
	return next, err
}

// Any header, path segment or query value may be an API's key, so these name
// what is shown, and all else is redacted.
const reference = `\$\{secret:[\w.-]+\}`

var (
	plainName       = regexp.MustCompile(`(?i)^(accept|accept-language|content-type|user-agent|(.*[-_])?(version|beta))$`)
	plainSegment    = regexp.MustCompile(`^([a-z_.-]{0,12}|v\d{1,2}([a-z]{1,5}\d?|\.\d)?|\d{4}-\d\d(-\d\d)?|[a-z]{0,5}` + reference + `)$`)
	authScheme      = regexp.MustCompile(`(?i)^(basic|bearer|bot|token|key|apikey|api-key) +`)
	referenceOrText = regexp.MustCompile(`(?s)` + reference + `:?|.[^$]*`)
	isReference     = regexp.MustCompile(`^` + reference)
	urlParts        = regexp.MustCompile(`(?s)^(https?://)(?:(.*)@)?([^/?#]*)([^?#]*)(?:([?#])(.*))?$`)
)

// redactText keeps only the references in text.
func redactText(text string) string {
	return referenceOrText.ReplaceAllStringFunc(text, func(part string) string {
		if isReference.MatchString(part) {
			return part
		}
		return api.Redacted
	})
}

func redactHeader(name, text string) string {
	if plainName.MatchString(name) {
		return text
	}
	scheme := authScheme.FindString(text)
	return scheme + redactText(text[len(scheme):])
}

func redactURL(text string) string {
	parts := urlParts.FindStringSubmatch(text)
	if parts == nil {
		return redactText(text)
	}
	scheme, user, host, path, mark, query := parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]
	if strings.ContainsAny(user, "/?#") {
		return scheme + api.Redacted // nobody can tell where the password ends
	}
	if user != "" {
		user = redactText(user) + "@"
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if !plainSegment.MatchString(segment) {
			segments[i] = redactText(segment)
		}
	}
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		switch name, text, ok := strings.Cut(pair, "="); {
		case !ok || strings.Trim(text, "=") == "": // base64 ends like that
			pairs[i] = redactText(pair)
		case !plainName.MatchString(name):
			pairs[i] = name + "=" + redactText(text)
		}
	}
	return scheme + user + host + strings.Join(segments, "/") + mark + strings.Join(pairs, "&")
}
