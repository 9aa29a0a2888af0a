package channel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
)

// defaultPort completes a DNS target that has none.
const defaultPort = "443"

// checkTarget checks the target and the credentials, which together give the authority.
func (c *Config) checkTarget(target string) (*ParsedTarget, error) {
	if c.Parsed != nil {
		return c.Parsed, nil
	}
	parsed, builder, err := parseTarget(target, c)
	if err != nil {
		return nil, fmt.Errorf("invalid target %q: %w", target, err)
	}
	if err := c.checkCredentials(); err != nil {
		return nil, err
	}
	authority, err := chooseAuthority(parsed, builder, c)
	return &ParsedTarget{parsed, builder, authority}, err
}

// parseTarget finds a target's resolver, by gRPC's naming.md, and rejects what
// the built-in resolvers could only fail on later.
func parseTarget(target string, cfg *Config) (resolver.Target, resolver.Builder, error) {
	if cfg.Verbatim {
		return resolver.Target{URL: url.URL{Scheme: "passthrough", Path: "/" + target}}, resolver.Get("passthrough"), nil
	}
	u, err := url.Parse(target)
	if err == nil && (u.Scheme == "xds" || u.Scheme == "google-c2p") && cfg.ownResolver(u.Scheme) == nil {
		return resolver.Target{}, nil, errors.New("xDS is not supported; use grpc-go for this target, or reach it through a sidecar proxy")
	}
	if err != nil || cfg.resolver(u.Scheme) == nil {
		if scheme, _, ok := strings.Cut(target, "://"); ok {
			return resolver.Target{}, nil, schemeError(scheme, err)
		}
		u, err = url.Parse(defaultScheme() + ":///" + target)
		if err != nil {
			return resolver.Target{}, nil, err
		}
	}
	parsed, builder := resolver.Target{URL: *u}, cfg.resolver(u.Scheme)
	if builder == nil {
		return resolver.Target{}, nil, schemeError(u.Scheme, nil)
	}
	if cfg.ownResolver(u.Scheme) == nil {
		err = checkEndpoint(parsed, cfg)
	}
	return parsed, builder, err
}

// defaultScheme is "dns" unless the user has called resolver.SetDefaultScheme.
// The registry says "passthrough" both before that and when it is the user's
// choice; only a client of grpc-go's, which never connects, can tell them apart.
func defaultScheme() string {
	if scheme := resolver.GetDefaultScheme(); scheme != "passthrough" {
		return scheme
	}
	probe, err := grpc.NewClient("godwit", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return "dns"
	}
	scheme, _, _ := strings.Cut(probe.CanonicalTarget(), ":")
	_ = probe.Close() // fails only the second time
	return scheme
}

func schemeError(scheme string, parseErr error) error {
	switch {
	case parseErr != nil:
		return parseErr
	case scheme == "http" || scheme == "https":
		return fmt.Errorf("a target is not a URL; write host:port without %s://", scheme)
	}
	return fmt.Errorf("no resolver is registered for scheme %q", scheme)
}

func (c *Config) ownResolver(scheme string) resolver.Builder {
	for _, builder := range c.Resolvers {
		if builder.Scheme() == scheme {
			return builder
		}
	}
	return nil
}

func (c *Config) resolver(scheme string) resolver.Builder {
	if builder := c.ownResolver(scheme); builder != nil {
		return builder
	}
	return resolver.Get(scheme)
}

func checkEndpoint(target resolver.Target, cfg *Config) error {
	endpoint := target.Endpoint()
	switch scheme := target.URL.Scheme; {
	case scheme == "dns" && endpoint == "" && target.URL.Host != "":
		return fmt.Errorf("it names a DNS server but no host; write dns:///%s", target.URL.Host)
	case scheme == "dns":
		_, err := hostPort(endpoint)
		return err
	case isUnix(scheme) && target.URL.Host != "":
		return fmt.Errorf("a socket's path is written %s:relative/path or %[1]s:///absolute/path", scheme)
	case endpoint == "" && (isUnix(scheme) || scheme == "passthrough" && cfg.Dialer == nil):
		return errors.New("missing address")
	}
	return nil
}

func isUnix(scheme string) bool { return scheme == "unix" || scheme == "unix-abstract" }

// hostPort completes a DNS endpoint to "host:port".
func hostPort(endpoint string) (string, error) {
	if endpoint == "" {
		return "", errors.New("missing address")
	}
	if _, err := netip.ParseAddr(endpoint); err == nil {
		return net.JoinHostPort(endpoint, defaultPort), nil
	}
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil {
		var again error
		host, port, again = net.SplitHostPort(endpoint + ":" + defaultPort)
		if again != nil {
			return "", err
		}
	}
	if port == "" {
		return "", errors.New("missing port after the colon")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && port != "http" && port != "https" {
		return "", fmt.Errorf("port %q is not a number up to 65535", port)
	}
	if strings.ContainsAny(host, " \t/") {
		return "", fmt.Errorf("%q is not a host name", host)
	}
	if host == "" {
		host = "localhost"
	}
	return net.JoinHostPort(host, port), nil
}

// chooseAuthority returns the :authority of calls, which is also the name that
// the server's certificate must have.
func chooseAuthority(target resolver.Target, builder resolver.Builder, cfg *Config) (string, error) {
	var fromCredentials string
	if cfg.Credentials != nil {
		fromCredentials = cfg.Credentials.Info().ServerName //nolint:staticcheck // how tls.Config.ServerName reaches grpc-go
	}
	switch {
	case cfg.Authority != "" && fromCredentials != "" && cfg.Authority != fromCredentials:
		return "", fmt.Errorf("the authority of the transport credentials, %q, and of the dial option, %q, don't match", fromCredentials, cfg.Authority)
	case cfg.Authority != "":
		return cfg.Authority, nil
	case fromCredentials != "":
		return fromCredentials, nil
	}
	if overrider, ok := builder.(resolver.AuthorityOverrider); ok {
		return overrider.OverrideAuthority(target), nil
	}
	endpoint := target.Endpoint()
	if endpoint == "" || endpoint[0] == ':' {
		endpoint = "localhost" + endpoint
	}
	return escapeAuthority(endpoint), nil
}

// escapeAuthority percent-encodes what RFC 3986, section 3.2, does not allow.
func escapeAuthority(s string) string {
	var out strings.Builder
	for _, c := range []byte(s) {
		if letter := c | 0x20; 'a' <= letter && letter <= 'z' || strings.IndexByte("0123456789-._~!$&'()*+,;=:[]@", c) >= 0 {
			out.WriteByte(c)
		} else {
			fmt.Fprintf(&out, "%%%02X", c)
		}
	}
	return out.String()
}
