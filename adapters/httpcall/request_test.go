package httpcall

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/trace"

	"github.com/shaper/shaper/queue"
)

func TestAnyMethodAndBodyArriveByteForByte(t *testing.T) {
	bothProtocols(t, func(t *testing.T, p protocol) {
		r := newRig(t, p, func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			w.Header().Set("Seen", fmt.Sprint(request.Method, request.ContentLength))
			_, _ = w.Write(body)
		})
		for _, method := range []string{"POST", "GET", "DELETE", "PATCH", "PROPFIND"} {
			for _, body := range [][]byte{nil, []byte("${secret:key} \x00\xff\r\n"), bytes.Repeat([]byte("0123456789"), 30_000)} {
				got := r.call(r.lease(queue.Job{Method: method, Body: body})).expect(t, queue.VerdictDone, "")
				if seen := got.Header["Seen"]; seen != fmt.Sprint(method, len(body)) || !bytes.Equal(got.Body, body) || got.Truncated {
					t.Errorf("%s with %d bytes arrived as %s and came back with %d", method, len(body), seen, len(got.Body))
				}
			}
		}
		// net/http gives up a connection whose writer is slow to report, so a few may be new.
		if r.requests.Load() != 15 || r.opened.Load() > 5 {
			t.Errorf("the server saw %d requests on %d connections", r.requests.Load(), r.opened.Load())
		}
	})
}

func TestPathsAreJoinedAsSpelled(t *testing.T) {
	t.Setenv("SHAPER_SECRET_KEY", "a+b")
	r := newRig(t, http1, func(w http.ResponseWriter, request *http.Request) { _, _ = io.WriteString(w, request.RequestURI) })
	for _, c := range []struct{ base, path, want string }{
		{"", "", "/"},
		{"/v1", "", "/v1"},
		{"/v1/", "", "/v1/"},
		{"/v1", "/", "/v1/"},
		{"/v1/", "/messages/", "/v1/messages/"},
		{"/v1", "messages", "/v1/messages"},
		{"/v1", "?b=2&a=1", "/v1?b=2&a=1"},
		{"/a%2Fb", "/c%2fd/e:f@[g]", "/a%2Fb/c%2fd/e:f@[g]"},
		{"/v1", "/a%2Fb/é #?q=é x&r=%41+", "/v1/a%2Fb/%C3%A9%20%23?q=%C3%A9%20x&r=%41+"},
		{"/v1?key=${secret:key}", "/x", "/v1/x?key=a%2Bb"},
		{"/v1?key=${secret:key}", "/x?a=1&key=mine&%6Bey=mine&a=2", "/v1/x?key=a%2Bb&a=1&a=2"},
		{"/v1", "/${secret:key}", "/v1/$%7Bsecret:key%7D"},
	} {
		if got := r.call(newLease(r.server.URL+c.base, queue.Job{Path: c.path})); string(got.Body) != c.want {
			t.Errorf("%q below %q asked for %s, want %s", c.path, c.base, got.Body, c.want)
		}
	}
}

func TestAJobOverridesNothingThatIsConfigured(t *testing.T) {
	t.Setenv("SHAPER_SECRET_KEY", "k3y")
	seen := make(chan *http.Request, 1)
	r := newRig(t, http1, func(_ http.ResponseWriter, request *http.Request) { seen <- request })
	lease := r.lease(queue.Job{ID: "1", Body: []byte("abc"), Header: queue.Header{
		"AUTHORIZATION": "mine", "host": "elsewhere", "Content-Length": "1", "transfer-encoding": "chunked", "Connection": "Authorization",
		"Upgrade": "h2c", "Expect": "100-continue", "Accept-Encoding": "br", "x-own": "${secret:key}",
	}})
	lease.Headers = queue.Header{"authorization": "Bearer ${secret:key}"}
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled})
	handle(trace.ContextWithSpanContext(t.Context(), span), t, r.Handler, lease, now).expect(t, queue.VerdictDone, "")

	request := <-seen
	want := http.Header{
		"Authorization": {"Bearer k3y"}, "X-Own": {"${secret:key}"}, "Content-Length": {"3"}, "Accept-Encoding": {"gzip"},
		"User-Agent": {"shaper"}, "Idempotency-Key": {lease.IdempotencyKey()},
		"Traceparent": {"00-01000000000000000000000000000000-0200000000000000-01"},
	}
	if diff := cmp.Diff(want, request.Header); diff != "" || "http://"+request.Host != r.server.URL {
		t.Errorf("host %s, header (-want +got)\n%s", request.Host, diff)
	}

	t.Setenv("SHAPER_SECRET_KEY", "rotated/1")
	lease = newLease(strings.Replace(r.server.URL, "://", "://me:${secret:key}@", 1),
		queue.Job{Header: queue.Header{"idempotency-key": "own", "Authorization": "mine"}})
	lease.Headers = queue.Header{"Host": "virtual.example"}
	r.call(lease).expect(t, queue.VerdictDone, "")
	request = <-seen
	if user, password, _ := request.BasicAuth(); user != "me" || password != "rotated/1" ||
		request.Header.Get("Idempotency-Key") != "own" || request.Host != "virtual.example" {
		t.Errorf("arrived for %s with %v", request.Host, request.Header)
	}
}

func TestBadSettingsStopTheQueueAndBadJobsFail(t *testing.T) {
	t.Setenv("SHAPER_SECRET_LINES", "hunter2\nmore")
	r := newRig(t, http1, ok)
	for reason, spoil := range map[string]func(*queue.Lease){
		`secret "absent" is missing`: func(l *queue.Lease) { l.Headers = queue.Header{"A": "hunter2 ${secret:absent}"} },
		`secret "path" is missing`:   func(l *queue.Lease) { l.URL += "/hunter2/${secret:path}" },
		`header "A"`:                 func(l *queue.Lease) { l.Headers = queue.Header{"A": "${secret:lines}"} },
		"not an http or https URL":   func(l *queue.Lease) { l.URL = "${secret:lines}" },
		"no url":                     func(l *queue.Lease) { l.URL = "" },
		"responses.0.when":           func(l *queue.Lease) { l.Settings.Responses = []queue.Rule{{When: "(", Then: queue.VerdictFail}} },
	} {
		lease := r.lease(queue.Job{})
		spoil(lease)
		if got := r.call(lease).expect(t, queue.VerdictPause, reason); got.Wait != recheck || strings.Contains(got.reason, "hunter2") {
			t.Errorf("paused for %v with %q", got.Wait, got.reason)
		}
	}
	for _, job := range []queue.Job{{Method: "GET /"}, {Path: "/100%"}, {Header: queue.Header{"A": "b\r\nC: d"}}} {
		r.call(r.lease(job)).expect(t, queue.VerdictFail, "cannot be sent")
	}
	r.expectSeen(0, 0)
}

func TestProxyVariablesAreHonoured(t *testing.T) {
	proxy := newRig(t, http1, func(w http.ResponseWriter, request *http.Request) { _, _ = io.WriteString(w, request.RequestURI) })
	t.Setenv("HTTP_PROXY", proxy.server.URL)
	t.Setenv("NO_PROXY", "direct.test:8080")
	var dialed []string
	handler := New(Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		dialed = append(dialed, address)
		return new(net.Dialer).DialContext(ctx, network, proxy.server.Listener.Addr().String())
	}})
	defer handler.Close()

	for url, want := range map[string]string{"http://api.test/v1": "http://api.test/v1", "http://direct.test:8080/v1": "/v1"} {
		if got := handle(t.Context(), t, handler, newLease(url, queue.Job{}), now); string(got.Body) != want {
			t.Errorf("%s was asked for as %q (%s), want %q", url, got.Body, got.reason, want)
		}
	}
	slices.Sort(dialed)
	if diff := cmp.Diff([]string{proxy.server.Listener.Addr().String(), "direct.test:8080"}, dialed); diff != "" {
		t.Error(diff)
	}
}
