package redisconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

type tlsSettings struct {
	roots        *x509.CertPool
	certificates []tls.Certificate
	// serverName, if empty, has each server checked against its own address.
	serverName string
}

// takeTLS removes the TLS options from t and reads the files that they name.
func (t target) takeTLS() (tlsSettings, error) {
	ca, cert, key := t.take("ca_file"), t.take("cert_file"), t.take("key_file")
	s := tlsSettings{serverName: t.take("server_name")}
	if t.scheme != "rediss" && ca+cert+key+s.serverName != "" {
		return s, errors.New("TLS options need a URL that starts with rediss")
	}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return s, fmt.Errorf("ca_file: %w", err)
		}
		if s.roots = x509.NewCertPool(); !s.roots.AppendCertsFromPEM(pem) {
			return s, fmt.Errorf("ca_file: %s holds no PEM certificate", ca)
		}
	}
	if cert != "" || key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return s, fmt.Errorf("cert_file and key_file: %w", err)
		}
		s.certificates = []tls.Certificate{pair}
	}
	return s, nil
}

// apply sets s on config, which is nil for a plain connection.
func (s tlsSettings) apply(config *tls.Config) {
	if config != nil {
		config.RootCAs, config.Certificates, config.ServerName = s.roots, s.certificates, s.serverName
	}
}
