// Package dashboard is shaper's page for operators: which queue is in trouble,
// why, and when it will clear.
//
// The page is static files. It reads and acts through the public HTTP API, with
// the token that its user gives it, so serving it reveals nothing.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed static
var static embed.FS

// policy allows the page its own files and the API. Trusted Types makes the
// browser refuse every way of turning a string into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page at / and its files below /assets/. The page finds the
// API at v1/, beside itself, so the two may be mounted under any prefix.
func Handler() http.Handler {
	root, _ := fs.Sub(static, "static") // fails only for a malformed name
	files := http.FileServerFS(root)
	page := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		files.ServeHTTP(w, r)
	})
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", page)
	mux.Handle("GET /assets/{file}", page)
	return mux
}
