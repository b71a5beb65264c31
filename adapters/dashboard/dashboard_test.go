package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/shaper/shaper/adapters/dashboard"
)

func TestHandlerServesOnlyThePageAndItsFiles(t *testing.T) {
	for path, wantType := range map[string]string{
		"/":                "text/html",
		"/assets/main.js":  "text/javascript",
		"/assets/base.css": "text/css",
		"/assets/":         "",
		"/assets/none.js":  "",
		"/dashboard.go":    "",
	} {
		answer := httptest.NewRecorder()
		dashboard.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		if wantType == "" {
			if answer.Code != http.StatusNotFound {
				t.Errorf("%s: status %d, want 404", path, answer.Code)
			}
			continue
		}
		if got := answer.Header().Get("Content-Type"); answer.Code != http.StatusOK || !strings.HasPrefix(got, wantType) {
			t.Errorf("%s: status %d and type %q, want %s", path, answer.Code, got, wantType)
		}
		policy := answer.Header().Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: policy %q", path, policy)
		}
	}
}
