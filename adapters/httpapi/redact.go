package httpapi

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shaper/shaper/internal/api"
	"github.com/shaper/shaper/internal/secret"
	"github.com/shaper/shaper/queue"
)

var mask = secret.Mask{Mark: api.Redacted, Lenient: true}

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
	return f(value{path: []string{"url"}, text: text, shown: mask.URL(text)})
}

func (f rewriter) headers(header queue.Header) queue.Header {
	return mapValues(header, func(name, text string) string {
		return f(value{path: []string{"headers", name}, text: text, shown: mask.Header(name, text)})
	})
}

// rewriteConfig returns a copy of config with each value rewritten.
func rewriteConfig(config queue.Config, f rewriter) queue.Config {
	return queue.Config{Downstreams: mapValues(config.Downstreams, func(name string, d queue.Downstream) queue.Downstream {
		f := f.under("downstreams", name)
		d.URL, d.Headers = f.url(d.URL), f.headers(d.Headers)
		d.Callback.URL = f.under("callback").url(d.Callback.URL)
		d.Callback.Secret = f(value{path: []string{"callback", "secret"}, text: d.Callback.Secret, shown: mask.Text(d.Callback.Secret)})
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
