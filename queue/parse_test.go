package queue

import (
	"bytes"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"
)

func TestRateText(t *testing.T) {
	for text, want := range map[string]string{
		"100/s": "100/s", "5/10s": "5/10s", "600/m": "600/m", "1000 / Hour": "1000/h", "2.5/s": "5/2s", "0.5/s": "1/2s",
		"1/1.5s": "1/1500ms", "7/120s": "7/2m", "10/day": "10/d", "0.0167/s": "167/10000s",
		"": "", "0/s": "", "-1/s": "", "1e3/s": "", "1/0s": "", "10": "", "1/week": "", "1,5/s": "", "1/400d": "", "1/0.5ms": "",
	} {
		var rate Rate
		if err := rate.UnmarshalText([]byte(text)); rate.String() != want || (err == nil) != (want != "") {
			t.Errorf("%q reads as %q, %v; want %q", text, rate, err, want)
		}
	}
}

func TestWindowEnds(t *testing.T) {
	for _, c := range []struct {
		calendar
		at, want string
	}{
		{calendar{Hour, "Asia/Kolkata"}, "2026-05-01T10:29:59.9Z", "2026-05-01T10:30:00Z"},
		{calendar{Hour, "America/Los_Angeles"}, "2026-11-01T08:30:00Z", "2026-11-01T09:00:00Z"}, // the hour that repeats
		{calendar{Day, ""}, "2026-05-01T00:00:00Z", "2026-05-02T00:00:00Z"},
		{calendar{Day, "America/Los_Angeles"}, "2026-03-08T09:00:00Z", "2026-03-09T07:00:00Z"}, // 23 hours
		{calendar{Day, "America/Havana"}, "2026-03-07T12:00:00Z", "2026-03-08T05:00:00Z"},      // no midnight
		{calendar{Month, "Asia/Tokyo"}, "2026-12-31T14:59:00Z", "2026-12-31T15:00:00Z"},
	} {
		at, _ := time.Parse(time.RFC3339, c.at)
		end, err := parseCalendar(c.String()).windowEnd(at)
		if got := end.UTC().Format(time.RFC3339); got != c.want || err != nil {
			t.Errorf("the %v window of %s ends %s, %v; want %s", c.calendar, c.at, got, err, c.want)
		}
	}
}

// The store's clock may be anywhere relative to the worker's wall clock.
func TestClockFindsTheStoreFromItsFastestTrips(t *testing.T) {
	const ms = time.Millisecond
	for _, skew := range []time.Duration{-30 * time.Second, 0, 30 * time.Second} {
		var clock storeClock
		start := time.Now()
		for i, trip := range [][2]time.Duration{{40 * ms, ms}, {900 * ms, 900 * ms}, {ms, 70 * ms}, {5 * ms, 5 * ms}} {
			sent := start.Add(time.Duration(i) * 2 * time.Second)
			read := sent.Add(trip[0])
			clock.observe(read.Add(skew).UnixMicro(), sent, read.Add(trip[1]))
			if miss := clock.local(read.Add(skew).UnixMicro()).Sub(read).Abs(); miss > clock.doubt()+2*time.Microsecond {
				t.Errorf("skew %v, trip %d: off by %v, beyond a doubt of %v", skew, i, miss, clock.doubt())
			}
		}
		if clock.doubt() > 2*time.Millisecond {
			t.Errorf("skew %v: the doubt is %v", skew, clock.doubt())
		}
	}
}

func FuzzRate(f *testing.F) {
	for _, seed := range []string{"100/s", "2.5/10m", "0.000001/ms", "9999999999999/d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var rate Rate
		if rate.UnmarshalText([]byte(text)) == nil && (rate.IsZero() || Limit{Rate: rate}.validate() != nil) {
			t.Fatalf("%q reads as the invalid %#v", text, rate)
		}
	})
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/a/b?c=..", "/..", "/%2e./x", "?x", "/a/./b", "//host"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if validatePath(text) != nil {
			return
		}
		u, err := url.Parse("https://host/base" + text)
		if err != nil || u.Host != "host" || !strings.HasPrefix(path.Clean(u.Path)+"/", "/base/") {
			t.Fatalf("%q leads to %v, %v", text, u, err)
		}
	})
}

func FuzzRecord(f *testing.F) {
	f.Add("/path", "value", []byte("body"))
	f.Add("", "", bytes.Repeat([]byte{0}, 2*spillAbove))
	f.Fuzz(func(t *testing.T, path, value string, body []byte) {
		var o offer
		o.encode(&Job{Path: path, Header: Header{"A": value}, Body: body}, traceContext{parent: value})
		stored, spilled := append(make([]byte, stampsSize), o.record...), o.spilled
		rec, err := decodeRecord(string(stored))
		job, trace, jobErr := rec.job(Ref{}, string(spilled))
		if err != nil || jobErr != nil || job.Path != path || job.Header["A"] != value || trace.parent != value || !bytes.Equal(job.Body, body) {
			t.Fatalf("came back as %+v, %v, %v", job, err, jobErr)
		}
		// Damage is an error, never a panic.
		if rec, err := decodeRecord(string(stored[:stampsSize+fieldsSize]) + string(body)); err == nil {
			_, _, _ = rec.job(Ref{}, value)
		}
		if rec, err := decodeRecord(string(body)); err == nil {
			rec.readResult(rec.toStatus(Ref{}, 0).Result, value)
		}
	})
}
