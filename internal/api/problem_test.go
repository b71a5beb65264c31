package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/shaper/shaper/queue"
)

func TestErrorsKeepTheirKindOverTheWire(t *testing.T) {
	for _, kind := range []error{queue.ErrQueueFull, queue.ErrInvalid, queue.ErrNotEmpty, queue.ErrUnavailable} {
		answer := httptest.NewRecorder()
		FromError(fmt.Errorf("wrapped: %w", kind)).Write(answer)
		var problem *Problem
		if err := json.Unmarshal(answer.Body.Bytes(), &problem); err != nil || !errors.Is(problem, kind) {
			t.Errorf("%v came back as %s", kind, answer.Body)
		}
	}
	if problem := FromError(errors.New("hush")); problem.Status != http.StatusInternalServerError || strings.Contains(problem.Detail, "hush") {
		t.Errorf("an unknown error became %+v", problem)
	}
}

func TestRetryAfterIsNeverEarly(t *testing.T) {
	for wait, want := range map[time.Duration]string{0: "1", time.Second: "1", time.Second + 1: "2"} {
		header := http.Header{}
		FromError(&queue.RefusedError{Kind: queue.ErrRateLimited, RetryAfter: wait}).SetHeaders(header)
		if got := header.Get("Retry-After"); got != want {
			t.Errorf("%v became %s, want %s", wait, got, want)
		}
	}
}

func TestResetIsNeverBeforeRetryAfter(t *testing.T) {
	header := http.Header{}
	FromError(&queue.RefusedError{
		Kind: queue.ErrQueueFull, RetryAfter: 5 * time.Second, Allowance: queue.Allowance{Limit: 2, Reset: time.Second},
	}).SetHeaders(header)
	if got := header.Get("RateLimit-Reset"); got != "5" {
		t.Errorf("RateLimit-Reset is %s, want 5", got)
	}
}

func TestAProblemNamesAnUnknownFieldAsItWasSent(t *testing.T) {
	_, err := read(`{"bdy":1}`)
	if got := FromError(err).Field; got != "bdy" {
		t.Errorf("the field is %s, want bdy", got)
	}
}
