package conformance_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/summerwind/h2spec/config"
	"github.com/summerwind/h2spec/generic"
	"github.com/summerwind/h2spec/hpack"
	"github.com/summerwind/h2spec/http2"
	"github.com/summerwind/h2spec/spec"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/testcert"
)

// h2specPage gives the suite the response it needs for its flow-control cases:
// a body, sent once the request is complete.
func h2specPage(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err == nil {
		_, _ = io.WriteString(w, "Godwit answers h2spec.\n")
	}
}

func TestH2spec(t *testing.T) {
	page := godwit.HTTPHandler(http.HandlerFunc(h2specPage))
	t.Run("plaintext", func(t *testing.T) { runH2spec(t, godwit.NewServer(page), false) })
	t.Run("TLS", func(t *testing.T) {
		runH2spec(t, godwit.NewServer(page, godwit.TLSConfig(testcert.New(t).Server())), true)
	})
}

// invalidPreface is the case that sends a line of text and wants the connection
// closed. A plaintext port that also takes HTTP/1.1 reads the line as a bad
// request and closes after saying 400, which h2spec takes for a broken frame.
// RFC 9113, section 3.4 lets GOAWAY be omitted for a peer that is not using HTTP/2.
const invalidPreface = "http2/3.5/2"

// runH2spec wants every other case to pass; one that the suite skips has not.
func runH2spec(t *testing.T, s server, overTLS bool) {
	address := netip.MustParseAddrPort(serve(t, s))
	c := &config.Config{
		Host: address.Addr().String(), Port: int(address.Port()), Path: "/",
		Timeout: patience, MaxHeaderLen: 4000, TLS: overTLS, Insecure: true,
	}
	total := 0
	var walk func(*spec.TestGroup)
	walk = func(group *spec.TestGroup) {
		for i, test := range slices.Concat(group.Tests, group.StrictTests) {
			total++
			id := fmt.Sprintf("%s/%d", group.ID(), i+1)
			t.Run(id, func(t *testing.T) {
				t.Parallel()
				err := runH2specCase(c, test)
				if id == invalidPreface && !overTLS {
					if err == nil || !strings.Contains(err.Error(), "HTTP/1.1") {
						t.Errorf("got %v, want an answer in HTTP/1.1", err)
					}
				} else if err != nil {
					t.Errorf("%s: %v", test.Desc, err)
				}
			})
		}
		for _, child := range group.Groups {
			walk(child)
		}
	}
	for _, root := range []*spec.TestGroup{generic.Spec(), http2.Spec(), hpack.Spec()} {
		walk(root)
	}
	if total != 146 {
		t.Errorf("the suite has %d cases, want 145 and one strict one", total)
	}
}

func runH2specCase(c *config.Config, test *spec.TestCase) error {
	conn, err := spec.Dial(c)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = test.Run(c, conn)
	if mismatch, ok := errors.AsType[*spec.TestError](err); ok {
		return fmt.Errorf("got %s, want one of %q", mismatch.Actual, mismatch.Expected)
	}
	return err
}
