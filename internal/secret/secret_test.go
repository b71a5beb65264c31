package secret_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shaper/shaper/internal/secret"
	"github.com/shaper/shaper/queue"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, store *secret.Store, text, want string) {
	t.Helper()
	if got, err := store.Expand(text); err != nil || got != want {
		t.Errorf("Expand(%q) = %q, %v; want %q", text, got, err, want)
	}
}

func TestExpand(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "unix"), "one\n")
	write(t, filepath.Join(dir, "notepad.txt"), "\ufefftwo\r\n")
	write(t, filepath.Join(dir, "nested"), "${secret:unix}")
	write(t, filepath.Join(dir, "my-shop"), "from the file")
	t.Setenv("SHAPER_SECRET_MY_SHOP", "from the variable")
	t.Setenv("SHAPER_SECRET_lower", "as written")
	store := &secret.Store{Dir: dir}

	expect(t, store, "no $references {here}", "no $references {here}")
	expect(t, store, "Bearer ${secret:unix}", "Bearer one")
	expect(t, store, "${secret:unix}:${secret:notepad.txt}!", "one:two!")
	expect(t, store, "${secret:nested}", "${secret:unix}")
	expect(t, store, "${secret:my-shop}", "from the variable")
	expect(t, store, "${secret:lower}", "as written")
}

func TestRotationIsSeenAtOnce(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "key")
	store := &secret.Store{Dir: dir}
	settle := func(path string) { // makes the file old enough to be remembered
		t.Helper()
		if err := os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)); err != nil {
			t.Fatal(err)
		}
	}

	for _, value := range []string{"aaa", "bbb", "ccc"} {
		write(t, path, value)
		expect(t, store, "${secret:key}", value)
	}
	settle(path)
	expect(t, store, "${secret:key}", "ccc")
	write(t, path, "ddd")
	expect(t, store, "${secret:key}", "ddd")

	// A link to another file of the same size and age, as Kubernetes swaps them.
	settle(path)
	write(t, path+".next", "eee")
	settle(path + ".next")
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Expand("${secret:key}"); err == nil {
		t.Error("a removed secret is still given")
	}
	if err := os.Symlink("key.next", path); err != nil {
		t.Fatal(err)
	}
	expect(t, store, "${secret:key}", "eee")
}

func TestFaultsAreNamedWithoutTheTextAround(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "secrets")
	if err := os.MkdirAll(filepath.Join(dir, "folder"), 0o700); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(root, "outside"), "hunter2")
	write(t, filepath.Join(dir, "empty"), "\n")
	write(t, filepath.Join(dir, "huge"), strings.Repeat("hunter2", 10_000))
	store := &secret.Store{Dir: dir}

	for text, want := range map[string]string{
		"${secret:absent}":     "SHAPER_SECRET_ABSENT",
		"${secret:empty}":      `"empty" is missing`,
		"${secret:folder}":     "not a regular file",
		"${secret:huge}":       "at most 64KiB",
		"${secret:../outside}": "must start a reference",
		"${secret:..}":         "must start a reference",
		"${secret:}":           "must start a reference",
		"${secret:open":        "must start a reference",
		"${HOME}":              "must start a reference",
		"${":                   "must start a reference",
	} {
		got, err := store.Expand("hunter2 " + text)
		if err == nil || got != "" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Expand(%q) = %q, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestMissingLooksEverywhere(t *testing.T) {
	t.Setenv("SHAPER_SECRET_SET", "value")
	got := new(secret.Store).Missing(queue.Config{Downstreams: map[string]queue.Downstream{"sms": {
		URL:            "https://example.com/${secret:a}",
		Headers:        queue.Header{"A": "${secret:b} ${secret:set} ${secret:a}"},
		Callback:       queue.Callback{URL: "${secret:c}", Secret: "${secret:d}"},
		TenantDefaults: queue.Tenant{Headers: queue.Header{"A": "${secret:e}"}},
		Tenants:        map[string]queue.Tenant{"acme": {URL: "${secret:f}"}},
	}}})
	if want := []string{"a", "b", "c", "d", "e", "f"}; !slices.Equal(got, want) {
		t.Errorf("Missing = %q, want %q", got, want)
	}
}

func TestURLEscapesOnlyValuesAndPasswords(t *testing.T) {
	t.Setenv("SHAPER_SECRET_ODD", "1/b+c@d &e")
	t.Setenv("SHAPER_SECRET_WHOLE", "https://example.com/hooks/T1?x=1")
	t.Setenv("SHAPER_SECRET_QUERY", "sv=1&sig=2")
	for template, want := range map[string]string{
		"${secret:whole}":                          "https://example.com/hooks/T1?x=1",
		"https://example.com/?${secret:query}":     "https://example.com/?sv=1&sig=2",
		"https://example.com/?key=${secret:odd}":   "https://example.com/?key=1%2Fb%2Bc%40d%20%26e",
		"https://me:${secret:odd}@example.com/v1":  "https://me:1%2Fb+c%40d%20&e@example.com/v1",
		"https://example.com/${secret:query}/a@b/": "https://example.com/sv=1&sig=2/a@b/",
	} {
		resolver := secret.Resolver{Expand: new(secret.Store).Expand}
		if got, err := resolver.URL(template); err != nil || got.String() != want {
			t.Errorf("URL(%q) = %v, %v; want %s", template, got, err, want)
		}
	}

	resolver := secret.Resolver{Expand: new(secret.Store).Expand}
	if _, err := resolver.URL("${secret:odd}"); err == nil || strings.Contains(err.Error(), "b+c") {
		t.Errorf("a secret that is no URL gave %v", err)
	}
}
