// Package tlsinfo describes a TLS connection as credentials.NewTLS would, for the
// transports that make their own handshakes.
package tlsinfo

import (
	"crypto/tls"
	"net/url"

	"google.golang.org/grpc/credentials"
)

// The limits of the SPIFFE ID standard, section 2.3.
const (
	maxIDLen          = 2048
	maxTrustDomainLen = 255
)

// From returns what a peer's AuthInfo is after a handshake.
func From(state tls.ConnectionState) credentials.TLSInfo {
	return credentials.TLSInfo{
		State:          state,
		CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity},
		SPIFFEID:       spiffeID(state),
	}
}

func spiffeID(state tls.ConnectionState) *url.URL {
	// A SPIFFE certificate has exactly one URI.
	if len(state.PeerCertificates) == 0 || len(state.PeerCertificates[0].URIs) != 1 {
		return nil
	}
	id := state.PeerCertificates[0].URIs[0]
	wellFormed := id.Scheme == "spiffe" && id.Opaque == "" && id.User.Username() == "" && id.Host != "" && id.Path != ""
	if !wellFormed || len(id.Host) > maxTrustDomainLen || len(id.String()) > maxIDLen {
		return nil
	}
	return id
}
