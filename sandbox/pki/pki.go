// Package pki generates ephemeral certificates for the simulated services, so that clients can verify TLS normally.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// Authority is a certificate authority.
type Authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// NewAuthority generates a self-signed Authority with the given common name.
func NewAuthority(commonName string) *Authority {
	a := &Authority{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	template := newCertificateTemplate(commonName)
	template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
	der := must(x509.CreateCertificate(rand.Reader, template, template, &a.key.PublicKey, a.key))
	a.certificate = must(x509.ParseCertificate(der))
	return a
}

// PEM returns the authority's certificate in PEM encoding.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// IssueCertificate returns a server certificate for 127.0.0.1 and hosts, and its private key.
func (a *Authority) IssueCertificate(hosts ...string) (certPEM, keyPEM []byte) {
	key, template := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), newCertificateTemplate("sandbox")
	template.DNSNames, template.IPAddresses = hosts, []net.IP{net.IPv4(127, 0, 0, 1)}
	der := must(x509.CreateCertificate(rand.Reader, template, a.certificate, &key.PublicKey, a.key))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))})
}

// StartServer starts an HTTPS server on loopback that issues a certificate for any requested host name.
func (a *Authority) StartServer(handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
		Certificates: []tls.Certificate{must(tls.X509KeyPair(a.IssueCertificate()))},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return new(must(tls.X509KeyPair(a.IssueCertificate(hello.ServerName)))), nil
		},
	}
	server.StartTLS()
	return server
}

// StopServer closes server without waiting for open watches and long polls.
func StopServer(server *httptest.Server) { _ = server.Config.Close() }

func newCertificateTemplate(commonName string) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(1, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
}

// must panics if err is not nil. It wraps calls that fail only if the system's random number generator fails.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
