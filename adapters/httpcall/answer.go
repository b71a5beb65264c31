package httpcall

import (
	"io"
	"net/http"
	"strings"

	"github.com/shaper/shaper/internal/secret"
	"github.com/shaper/shaper/queue"
)

// minRead is read even where less is kept, so that a small max_result does not
// hide an error inside a 200 from the rules.
const minRead = 64 << 10

// An answer is a response with as much of its body as was read.
type answer struct {
	status int
	header http.Header
	body   []byte
	// complete says that body is all of it, and keep is how much may be stored.
	complete bool
	keep     int
}

// readAnswer reads and closes the body. Its limit applies after decompression.
func readAnswer(response *http.Response, keep int) answer {
	defer response.Body.Close()
	a := answer{status: response.StatusCode, header: response.Header, keep: keep}
	var err error
	switch limit := int64(max(keep, minRead)); {
	case a.status == http.StatusSwitchingProtocols: // what follows is no body, and heeds no timeout
	case response.Body == http.NoBody:
		a.complete = true
	case response.ContentLength > 0 && response.ContentLength <= minRead:
		// The spare byte makes the read reach the end, which frees the connection.
		a.body = make([]byte, response.ContentLength+1)
		n, _ := io.ReadFull(response.Body, a.body)
		a.body, a.complete = a.body[:n], int64(n) == response.ContentLength
	default:
		a.body, err = io.ReadAll(io.LimitReader(response.Body, limit+1))
		a.complete = err == nil && int64(len(a.body)) <= limit
	}
	return a
}

// result returns what is stored of the answer, with no credential in it.
func (a answer) result(request *http.Request, secrets *secret.Resolver) queue.Result {
	body := secrets.RedactBytes(a.body)
	result := queue.Result{
		Status:    a.status,
		Header:    make(queue.Header, len(a.header)),
		Body:      body[:min(len(body), a.keep)],
		Truncated: !a.complete || len(body) > a.keep,
	}
	for name, values := range a.header {
		describesResource := name == "Content-Length" && request.Method == http.MethodHead
		if describesResource || !isFraming(name) && !isCredential(name) {
			result.Header[name] = secrets.Redact(strings.Join(values, ", "))
		}
	}
	return result
}

// isCredential reports whether a field can carry a session or an echoed key.
func isCredential(name string) bool {
	for _, suffix := range [...]string{"Cookie", "Cookie2", "Authorization", "Authentication-Info", "Api-Key", "Apikey", "Access-Token", "Auth-Token"} {
		if strings.HasSuffix(name, suffix) {
			return true
		}
	}
	return false
}
