package secret_test

import (
	"strings"
	"testing"

	"github.com/shaper/shaper/internal/secret"
)

func TestMaskURL(t *testing.T) {
	mask := secret.Mask{Mark: "#", Lenient: true}
	for text, want := range map[string]string{
		"":                                  "",
		"${secret:url}":                     "${secret:url}",
		"http://127.0.0.1:9/v1beta/chat/":   "http://127.0.0.1:9/v1beta/chat/",
		"https://h/bot${secret:t}/send":     "https://h/bot${secret:t}/send",
		"https://${secret:a}:${secret:b}@h": "https://${secret:a}:${secret:b}@h",
		"https://me:${secret:b}@h":          "https://#${secret:b}@h",
		"https://me:p@ss@h/":                "https://#@h/",
		"https://me:p/w@h/":                 "https://#",
		"https://h/?k=${secret:k}&sig=a$b":  "https://h/?k=${secret:k}&sig=##",
		"https://h/?YWJj==":                 "https://h/?#",
		"not a url":                         "#",
	} {
		if got := mask.URL(text); got != want {
			t.Errorf("URL(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzMask(f *testing.F) {
	f.Add("Bearer ", "", true)
	f.Add("${secret:a}:", "@h/?x=1", true)
	f.Add("api/", "", false)
	f.Fuzz(func(t *testing.T, before, after string, lenient bool) {
		mask := secret.Mask{Mark: "#", Lenient: lenient}
		const key = "S3cr3t+K3y"
		text := before + key + after
		if strings.Contains(before+after, key) {
			return
		}
		shown := mask.Header("X-Any", text) + mask.URL("https://me:"+text+"@h/")
		if !strings.ContainsAny(before+after, "&=?#@") {
			shown += mask.URL("https://h/"+text) + mask.URL("https://h/?k="+text)
		}
		if strings.Contains(shown, key) {
			t.Errorf("%q shows as %q", text, shown)
		}
	})
}

func TestOnlyALenientMaskShowsWords(t *testing.T) {
	mask := secret.Mask{Mark: "#"}
	if got, want := mask.URL("https://h/v1/letmein?version=2")+" "+mask.Header("Accept", "a/b"), "https://h/v1/#?# #"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
