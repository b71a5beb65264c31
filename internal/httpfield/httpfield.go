// Package httpfield knows which HTTP header fields must not be passed on.
package httpfield

// IsHopByHop reports whether the field with this canonical name belongs to one
// connection and not to the message.
func IsHopByHop(name string) bool {
	switch name {
	case "Connection", "Http2-Settings", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}
