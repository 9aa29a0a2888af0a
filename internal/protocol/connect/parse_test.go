package connect

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/stream"
)

func TestTimeoutsRoundUp(t *testing.T) {
	for d, want := range map[time.Duration]string{0: "", 1: "1", time.Millisecond: "1", time.Millisecond + 1: "2", math.MaxInt64: ""} {
		if got := formatTimeout(d).Value; got != want {
			t.Errorf("%v: got %q, want %q", d, got, want)
		}
	}
}

func TestAcceptedCodings(t *testing.T) {
	for value, want := range map[string]string{"gzip": "gzip", "br, gzip": "br,gzip", "gzip;q=0.0, br;q=0.5": "br"} {
		var req protocol.Request
		err := parseFields(&stream.Head{Fields: []stream.Field{{Name: "accept-encoding", Value: value}}}, unaryForm, &req)
		if err != nil || req.Accept != want {
			t.Errorf("%q: got %q, %v; want %q", value, req.Accept, err, want)
		}
	}
}

func TestRepeatedCodingsCountUpToALimit(t *testing.T) {
	for before, counted := range map[int]bool{85: true, 100_000: false} {
		fields := slices.Repeat([]stream.Field{{Name: "accept-encoding", Value: "br"}}, before)
		var req protocol.Request
		err := parseFields(&stream.Head{Fields: append(fields, stream.Field{Name: "accept-encoding", Value: "gzip"})}, unaryForm, &req)
		if err != nil || strings.HasSuffix(req.Accept, ",gzip") != counted || len(req.Accept) > 300 {
			t.Errorf("after %d fields: got %.400q, %v", before, req.Accept, err)
		}
	}
}

func TestQueryIsOrderedAndPercentEncoded(t *testing.T) {
	for want, q := range map[string]getQuery{
		"connect=v1&encoding=json&message=%22a%20%2B%22":                {codec: "json", message: []byte(`"a +"`)},
		"connect=v1&base64=1&compression=gzip&encoding=json&message=_w": {codec: "json", compression: "gzip", message: []byte{0xff}},
	} {
		if got := q.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzFields(f *testing.F) {
	f.Add(timeoutField, "9999999999")
	f.Add("accept-encoding", "gzip;q=0")
	f.Add("x-bin", "a,b")
	f.Fuzz(func(t *testing.T, name, value string) {
		var req protocol.Request
		err := parseFields(&stream.Head{Fields: []stream.Field{{Name: name, Value: value}}}, unaryForm, &req)
		if req.Timeout < 0 || err != nil && status.Code(err) != codes.InvalidArgument {
			t.Errorf("got %+v, %v", req, err)
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add([]byte("encoding=json&message=%7B%7D"), true)
	f.Add([]byte("base64=1&encoding=proto&message=_w=="), false)
	f.Fuzz(func(t *testing.T, data []byte, json bool) {
		if _, err := parseQuery("/s/m?" + string(data)); err != nil && status.Code(err) != codes.InvalidArgument {
			t.Errorf("got %v", err)
		}
		sent := getQuery{codec: "proto", message: data}
		if json {
			sent.codec = "json"
		}
		if got, err := parseQuery("/s/m?" + sent.String()); err != nil || got.codec != sent.codec || !bytes.Equal(got.message, data) {
			t.Errorf("%+v came back as %+v, %v", sent, got, err)
		}
	})
}

func FuzzOutcome(f *testing.F) {
	f.Add(`{"error":{"code":"not_found","details":[{"type":"a/b","value":"AA"}]},"metadata":{"X-Bin":["AA"]}}`, uint32(5))
	f.Add(`{"code":"ok"}`, uint32(99))
	f.Fuzz(func(t *testing.T, text string, code uint32) {
		if st := parseError(&stream.Head{Status: 500}, []byte(text)); st != nil && st.Code() == codes.OK {
			t.Error("an error's body gave OK")
		}
		if st, _ := parseEnd([]byte(text)); st != nil && st.Code() == codes.OK {
			t.Error("an error at the end of a stream gave OK")
		}
		st, trailers := parseEnd(encodeEnd(status.New(codes.Code(code), text), metadata.Pairs("x-bin", text)))
		if st.Code() != wireCode(codes.Code(code)) || code != 0 && utf8.ValidString(text) && st.Message() != text {
			t.Errorf("code %d came back as %v", code, st)
		}
		if got := grpcwire.ResponseMetadata(trailers)["x-bin"]; len(got) != 1 || got[0] != text {
			t.Errorf("the trailer came back as %q", got)
		}
	})
}

// A service may echo a request, however deep, among an error's details.
func TestDeeplyNestedDetailIsSent(t *testing.T) {
	deep := new(descriptorpb.DescriptorProto)
	for range 5100 {
		deep = &descriptorpb.DescriptorProto{NestedType: []*descriptorpb.DescriptorProto{deep}}
	}
	st, err := status.New(codes.InvalidArgument, "no").WithDetails(deep)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := parseEnd(encodeEnd(st, nil)); got.Code() != codes.InvalidArgument || len(got.Proto().GetDetails()) != 1 {
		t.Errorf("got code %v with %d details", got.Code(), len(got.Proto().GetDetails()))
	}
}
