package ratelimit

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/netip"
	"strings"
)

// ByIP keys a request by the address that it came from, and IPv6 by the /64
// that one host commonly has. It trusts no header: behind a proxy, set
// RemoteAddr from the proxy's header first.
func ByIP(r *http.Request) string {
	addr, err := netip.ParseAddr(r.RemoteAddr)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(r.RemoteAddr)
		addr = withPort.Addr()
	}
	switch addr = addr.Unmap(); {
	case addr.Is4():
		return addr.String()
	case addr.Is6():
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return ""
}

// ByHeader keys a request by a header that names its tenant. Use it behind
// whatever vouches for that header, and [ByAPIKey] for a secret.
func ByHeader(name string) func(*http.Request) string {
	return func(r *http.Request) string { return r.Header.Get(name) }
}

// ByAPIKey keys a request by the [HashKey] of the key in a header, after any
// scheme such as Bearer. Made-up keys each get a limit of their own, so use it
// behind authentication or behind a limiter [ByIP].
func ByAPIKey(header string) func(*http.Request) string {
	return func(r *http.Request) string {
		text := r.Header.Get(header)
		if key := text[strings.LastIndexAny(text, " \t")+1:]; key != "" {
			return HashKey(key)
		}
		return ""
	}
}

// HashKey returns the tenant name that stands for an API key, so that the key
// itself never reaches Redis.
func HashKey(key string) string {
	digest := sha256.Sum256([]byte(key))
	return base64.RawURLEncoding.EncodeToString(digest[:15])
}
