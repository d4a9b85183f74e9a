package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// apiPort is a loopback port with a certificate and a token that last for one run.
type apiPort struct {
	listener    net.Listener
	certificate tls.Certificate
	token       string

	server *http.Server
	served chan error
}

func listen() (*apiPort, error) {
	certificate, err := selfSigned()
	if err != nil {
		return nil, fmt.Errorf("cannot make a certificate: %w", err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &apiPort{listener: listener, certificate: certificate, token: rand.Text()}, nil
}

func selfSigned() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "csisim"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"localhost"},
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA: true, BasicConstraintsValid: true,
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, err
}

func (e *apiPort) url() string { return "https://" + e.listener.Addr().String() }

// serve answers in the background, and calls stopped if it no longer can.
func (e *apiPort) serve(api http.Handler, stopped func()) {
	e.server = &http.Server{
		Handler:   e.authenticated(api),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{e.certificate}, MinVersion: tls.VersionTLS12},
		// A watch has no end, and replaces the limit on writing with one for each event.
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute,
	}
	e.served = make(chan error, 1)
	go func() {
		defer stopped()
		e.served <- e.server.ServeTLS(e.listener, "", "")
	}()
}

// close drops every connection at once: a watch would never finish by itself.
func (e *apiPort) close() error {
	if e.server == nil {
		return e.listener.Close()
	}
	_ = e.server.Close() // Whatever is wrong with the listener has ended ServeTLS too.
	if err := <-e.served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (e *apiPort) authenticated(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(token), []byte(e.token)) == 1 {
			api.ServeHTTP(w, r)
			return
		}
		status := apierrors.NewUnauthorized("Unauthorized").ErrStatus
		status.APIVersion, status.Kind = "v1", "Status"
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		_ = json.NewEncoder(w).Encode(status) // A failure means that the client has gone.
	})
}
