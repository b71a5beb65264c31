// Package provider imitates the APIs that the examples call. Each checks
// its credential and answers 429 above its cap.
package provider

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/shaper/shaper/internal/mockapi"
)

// A Provider is one host of an imitated API.
type Provider struct {
	*mockapi.API
	// Addr is where the examples' configurations expect it.
	Addr string

	header, credential string
	answer             func(body []byte) (reply string, cost int, err error)
}

// LLM is a chat completions API that allows 300,000 tokens a minute.
func LLM() *Provider {
	return &Provider{
		API: mockapi.New(mockapi.Options{Limit: 300_000, Per: time.Minute}), Addr: "127.0.0.1:9000",
		header: "Authorization", credential: "Bearer llm-key", answer: complete,
	}
}

// SMS is a messaging API that allows 20 messages a second.
func SMS() *Provider {
	return &Provider{
		API: mockapi.New(mockapi.Options{Limit: 20}), Addr: "127.0.0.1:9001",
		header: "Authorization", credential: "Bearer sms-key", answer: fixed(`{"status":"queued"}`),
	}
}

// Shops returns three shops by name, each with its own host, token and cap.
func Shops() map[string]*Provider {
	shop := func(addr, token string, perSecond int) *Provider {
		return &Provider{
			API: mockapi.New(mockapi.Options{Limit: perSecond}), Addr: addr,
			header: "X-Access-Token", credential: token, answer: fixed(`{"updated":true}`),
		}
	}
	return map[string]*Provider{
		"books": shop("127.0.0.1:9002", "books-token", 2),
		"tea":   shop("127.0.0.1:9003", "tea-token", 2),
		"shoes": shop("127.0.0.1:9004", "shoes-token", 10),
	}
}

// GitHub opens issues, five a second.
func GitHub() *Provider {
	return &Provider{
		API: mockapi.New(mockapi.Options{Limit: 5}), Addr: "127.0.0.1:9005",
		header: "Authorization", credential: "Bearer github-token", answer: openIssue,
	}
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get(p.header) != p.credential {
		http.Error(w, `{"error":"wrong credential"}`, http.StatusUnauthorized)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	reply, cost, err := p.answer(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.URL.RawQuery = url.Values{"reply": {reply}, "cost": {strconv.Itoa(cost)}}.Encode()
	p.API.ServeHTTP(w, r)
}

func fixed(reply string) func([]byte) (string, int, error) {
	return func([]byte) (string, int, error) { return reply, 1, nil }
}

// complete charges a token for every four bytes of the request, plus all the
// tokens that it may answer with.
func complete(body []byte) (reply string, cost int, err error) {
	var request struct {
		MaxTokens int `json:"max_completion_tokens"`
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return "", 0, err
	}
	cost = len(body)/4 + request.MaxTokens
	return fmt.Sprintf(`{"object":"chat.completion","choices":[{"index":0,"finish_reason":"stop",`+
		`"message":{"role":"assistant","content":"A mock answer."}}],"usage":{"total_tokens":%d}}`, cost), cost, nil
}

func openIssue(body []byte) (reply string, cost int, err error) {
	var issue struct {
		Title string `json:"title"`
		State string `json:"state"`
	}
	if err := json.Unmarshal(body, &issue); err != nil {
		return "", 0, err
	}
	issue.State = "open"
	encoded, err := json.Marshal(issue)
	return string(encoded), 1, err
}
