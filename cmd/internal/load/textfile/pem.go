package textfile

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
)

// ReadRoots returns the certificates of a PEM file.
func ReadRoots(path string) (*x509.CertPool, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(text)) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return roots, nil
}

// ReadKeyPair returns a PEM certificate chain and its key as a tls.Config takes them.
func ReadKeyPair(certificatePath, keyPath string) ([]tls.Certificate, error) {
	certificate, err := Read(certificatePath)
	if err != nil {
		return nil, err
	}
	key, err := Read(keyPath)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certificatePath, keyPath, err)
	}
	return []tls.Certificate{pair}, nil
}
