// Package netcause says why an HTTP exchange failed, in words that are safe to
// store and show. The errors of net/http quote URLs, hosts and the other side's
// bytes, any of which may be a secret.
package netcause

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
)

// Of returns the cause of err, such as "connection refused".
func Of(err error) string {
	op, _ := errors.AsType[*net.OpError](err)
	if op != nil && op.Op == "proxyconnect" {
		return "at the proxy: " + Of(op.Err)
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		if dns.IsNotFound {
			return "no such host"
		}
		return "DNS lookup failed"
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return "timed out"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "the TLS certificate has expired or is not yet valid"
	}
	switch {
	case errors.Is(err, context.Canceled):
		return "stopped"
	case is[x509.HostnameError](err):
		return "the TLS certificate is for another host"
	case is[*tls.CertificateVerificationError](err):
		return "the TLS certificate is not trusted"
	case is[tls.RecordHeaderError](err), errors.Is(err, http.ErrSchemeMismatch):
		return "the server does not speak TLS"
	case op != nil && op.Op == "remote error":
		return op.Err.Error() // a TLS alert, from a fixed list
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, net.ErrClosed):
		return "connection closed"
	case strings.Contains(err.Error(), "headers exceeded"), strings.Contains(err.Error(), "header list larger"):
		return "the answer's header is too large"
	}
	return "the server or proxy broke off, or does not speak HTTP"
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
