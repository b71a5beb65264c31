package httpapi

import (
	"strings"
	"testing"

	"github.com/shaper/shaper/queue"
)

const someToken = "0123456789abcdef"

func TestParseTokens(t *testing.T) {
	tokens, err := ParseTokens("\ufeff# staff\r\nAdmin\ta" + someToken + " # on call\r\n\r\nread r#" + someToken +
		"; produce p" + someToken + " sms llm/a%20b */shared mail/* pay/%2A,")
	if err != nil || len(tokens) != 3 {
		t.Fatalf("got %d tokens, %v", len(tokens), err)
	}
	if tokens.find("a"+someToken).role != roleAdmin || tokens.find("r#"+someToken).role != roleRead || tokens.find(someToken) != nil {
		t.Error("tokens are mixed up")
	}
	for scope, want := range map[string]bool{
		"sms/": true, "sms/x": true, "llm/a b": true, "llm/x": false, "llm/": false,
		"any/shared": true, "any/": false, "mail/x": true, "pay/*": true, "pay/x": false,
	} {
		downstream, tenant, _ := strings.Cut(scope, "/")
		if got := tokens.find("p" + someToken).covers(queue.Scope{Downstream: downstream, Tenant: tenant}); got != want {
			t.Errorf("covers(%s) = %v", scope, got)
		}
	}
}

func TestBadTokensAreNamedButNotShown(t *testing.T) {
	for text, want := range map[string]string{
		"$":                "admin TOKEN",
		"root $":           "admin TOKEN",
		"\nadmin short":    "line 2: a token needs at least 16",
		"produce $":        "or * for all",
		"read $ sms":       "only a produce token",
		"produce $ sms/":   "a scope is",
		"admin $\nread $ ": "twice",
	} {
		_, err := ParseTokens(strings.ReplaceAll(text, "$", someToken))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), someToken) {
			t.Errorf("ParseTokens(%q) = %v, want %q", text, err, want)
		}
	}
}

func FuzzParseTokens(f *testing.F) {
	f.Add(testTokens)
	f.Add("produce " + someToken + " */%41 # x")
	f.Fuzz(func(t *testing.T, text string) {
		tokens, _ := ParseTokens(text)
		if tokens.find("") != nil {
			t.Error("no token at all is accepted")
		}
		for _, token := range tokens {
			if (token.role == roleProduce) != (len(token.scopes) > 0) {
				t.Errorf("a %s token has %d scopes", token.role, len(token.scopes))
			}
		}
	})
}
