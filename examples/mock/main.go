// Mock serves the APIs that the examples call, on ports 9000 to 9005 of
// loopback, and logs each call.
package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/shaper/shaper/examples/internal/provider"
)

func main() {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	providers := provider.Shops()
	providers["llm"], providers["sms"], providers["github"] = provider.LLM(), provider.SMS(), provider.GitHub()

	failed := make(chan error)
	for name, p := range providers {
		logged := func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			log.Printf("%-6s %s %s %#.70q", name, r.Method, r.URL.EscapedPath(), body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			p.ServeHTTP(w, r)
		}
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", p.Addr)
		if err != nil {
			log.Fatal(err)
		}
		server := &http.Server{Handler: http.HandlerFunc(logged), ReadHeaderTimeout: time.Minute}
		log.Printf("%-6s is at http://%s", name, p.Addr)
		go func() { failed <- server.Serve(listener) }()
	}
	log.Print("ready")
	log.Fatal(<-failed)
}
