package config

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

var (
	// hostWithPath is host/path or host:port/path, which no gRPC target looks like.
	hostWithPath = regexp.MustCompile(`^(\[[^\]]+\]|[^:/]+)(:\d+)?/`)
	webScheme    = regexp.MustCompile(`^(?i)https?://`)
)

// Endpoint splits the host into a gRPC target and the path that goes before
// each method. A host that is neither a URL nor has a path is the target.
func (c *Config) Endpoint() (target, prefix string, err error) {
	address := c.Host
	switch name, _, _ := strings.Cut(address, ":"); {
	case webScheme.MatchString(address):
	case hostWithPath.MatchString(address) && !slices.Contains([]string{"unix", "unix-abstract"}, name):
		address = "//" + address
	default:
		return address, "", nil
	}
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return "", "", fmt.Errorf("host: %w", err)
	case u.User != nil:
		return "", "", fmt.Errorf("host: %s has a user; send credentials with -H", u.Redacted())
	case u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "":
		return "", "", fmt.Errorf("host: %q must be a name, with at most a port and a path", c.Host)
	case u.Scheme == "https" && c.Insecure:
		return "", "", fmt.Errorf("host: %s uses TLS, and insecure means plaintext; to skip only the check of the certificate, use --skipTLS", c.Host)
	}
	target = u.Host
	if u.Scheme == "http" {
		target = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
	}
	return target, strings.TrimRight(u.EscapedPath(), "/"), nil
}

// HasURL reports whether the host is an http or https URL.
func (c *Config) HasURL() bool { return webScheme.MatchString(c.Host) }

// hasPlaintextURL reports whether the host itself says what insecure does.
func (c *Config) hasPlaintextURL() bool {
	return strings.EqualFold(webScheme.FindString(c.Host), "http://")
}
