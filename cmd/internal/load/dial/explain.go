package dial

import (
	"fmt"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/config"
)

const (
	onlyHTTP1 = "the server speaks only HTTP/1.1; check the port, or use --http 1.1 with --protocol grpc-web, connect or twirp"
	onlyHTTP2 = "the server speaks only HTTP/2; leave out --http 1.1"
)

func cannotConnect(c *config.Config, cause string) error {
	return fmt.Errorf("cannot connect to %s: %s", c.Host, cause)
}

// explain turns a client's nested connection error into its cause and remedy.
// The client passes on only the text of the errors beneath it.
func explain(c *config.Config, message string) string {
	has := func(parts ...string) bool {
		for _, part := range parts {
			if strings.Contains(message, part) {
				return true
			}
		}
		return false
	}
	cause := message
	if _, inner, ok := strings.Cut(message, `desc = "`); ok {
		cause = strings.NewReplacer(`\"`, `"`, "transport: ", "", "Error while dialing: ", "", "authentication handshake failed: ", "").Replace(strings.TrimSuffix(inner, `"`))
	}
	cause = strings.Join(strings.Fields(cause), " ")
	switch {
	case has("connection refused"):
		return "connection refused; is the server running on that port?"
	case has("produced zero addresses", "no such host"):
		return "the name does not resolve"
	case has("does not look like a TLS handshake"):
		return "the server does not speak TLS; " + usePlaintext(c) + " for plaintext"
	case has("unknown authority"):
		return "its certificate is not signed by a trusted authority; give the roots with --cacert, or skip the check with --skipTLS"
	case has("certificate is valid for", "IP SANs", "not valid for any names"):
		return cause + "; give the expected name with --cname"
	case has("certificate required", "bad certificate"):
		return cause + "; the server wants a client certificate that it trusts (--cert and --key)"
	case has("no application protocol") && c.HTTP == "1.1":
		return onlyHTTP2
	case has("no application protocol") && c.HTTP == "2", has(`it began with "HTTP/1.`, `it began with \"HTTP/1.`):
		return onlyHTTP1
	case has("Error while dialing", "x509", "remote error"):
		return cause
	case c.Insecure:
		return "the server may expect TLS (" + useTLS(c) + ") or another protocol: " + cause
	case has("handshake failed"):
		return "the TLS handshake failed; if the server is plaintext, " + usePlaintext(c) + ": " + cause
	}
	return cause
}

func explainSilence(c *config.Config) string {
	cause := fmt.Sprintf("no answer within the connect-timeout of %s", c.ConnectTimeout)
	if c.HTTP == "3" {
		return cause + "; does the server take HTTP/3 on that UDP port?"
	}
	return cause
}

// useTLS says how to turn TLS on. A URL's scheme decides that, whatever the flags say.
func useTLS(c *config.Config) string {
	if c.HasURL() {
		return "use https:// without --insecure"
	}
	return "leave out --insecure"
}

func usePlaintext(c *config.Config) string {
	if c.HasURL() {
		return "use http://"
	}
	return "add --insecure"
}
