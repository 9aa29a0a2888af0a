package godwitdiff

import (
	"bytes"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/testing/protocmp"
)

// A pair is one service on both stacks.
type pair struct{ gateway, godwit *stack }

func startPair(t *testing.T, s service) pair { return pair{startGateway(t, s), startGodwit(t, s, nil)} }

// agree plays a request on both stacks, and returns Godwit's outcome.
func (p pair) agree(t *testing.T, r request) outcome {
	t.Helper()
	want, got := p.gateway.play(t, r), p.godwit.play(t, r)
	if diff := cmp.Diff(want.normal(), got.normal(), protocmp.Transform(), cmpopts.EquateEmpty(), cmpopts.EquateNaNs()); diff != "" {
		t.Errorf("%.600s\n%.600s\n(-gateway +Godwit)\n%s\n%.300s\n%.300s", r.line, r.body, diff, want.Body, got.Body)
	}
	return got
}

var messageText = regexp.MustCompile(`"message":"(?:[^"\\]|\\.)*"`)

// normal removes what docs/rest.md says may differ.
func (o outcome) normal() outcome {
	o.Header, o.Trailer = o.Header.Clone(), o.Trailer.Clone()
	// The gateway passes on the content type of its own gRPC call.
	o.Trailer.Del("Grpc-Trailer-Content-Type")
	for _, name := range []string{"Grpc-Metadata-Content-Type", "Date", "Content-Length"} {
		o.Header.Del(name)
	}
	if o.Header.Get("Vary") == "Accept" { // A stream may also be server-sent events.
		o.Header.Del("Vary")
	}
	if o.Body == "" && o.Status == http.StatusOK { // The gateway names no type for a stream with no reply.
		o.Header.Del("Content-Type")
	}
	o.Body = normalJSON(o.Body)
	if refused := o.Visit == nil && o.Status == http.StatusBadRequest; refused {
		o.Body = messageText.ReplaceAllString(o.Body, `"message":""`)
	}
	return o
}

// normalJSON gives each line that is JSON one spelling, keeping the order of its fields.
// protojson adds spaces at random, and package json escapes what HTML would.
func normalJSON(body string) string {
	var out bytes.Buffer
	for line := range strings.Lines(body) {
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(line)) != nil {
			out.WriteString(line)
			continue
		}
		json.HTMLEscape(&out, compact.Bytes())
		if strings.HasSuffix(line, "\n") {
			out.WriteByte('\n')
		}
	}
	return out.String()
}
