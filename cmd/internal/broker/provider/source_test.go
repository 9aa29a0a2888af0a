package provider

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/arkepb"
)

// Whatever ParseSource accepts must be safe to hand to a broker.
func FuzzParseSource(f *testing.F) {
	address := &arkepb.Address{Name: "a", Subjects: []string{"s"}, Type: arkepb.Address_FILTER, ParentAddress: &arkepb.Address{Name: "p"}}
	for _, seed := range []*arkepb.Source{
		{Name: "q", Address: address, Filters: []*arkepb.Filter{{Matches: []*arkepb.Match{{Name: "n"}}}}, PrefetchCount: 1 << 20},
		{Name: "q", Address: address, Options: map[string]string{"MessageTTL": "9223372036854", "DeadLetterAddress": "d"}},
		{Name: "q", Address: address, Options: map[string]string{"Expires": "9223372036855"}},
		{Name: "s", Address: address, Type: arkepb.Source_STREAM, Options: map[string]string{"Offset": "12", "MessageTTL": "1"}},
	} {
		wire, _ := proto.Marshal(seed)
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		src := new(arkepb.Source)
		if proto.Unmarshal(wire, src) != nil || CheckOptions(src) != nil {
			return
		}
		s, err := ParseSource(src, 100)
		if err != nil {
			if status.Code(err) != codes.InvalidArgument {
				t.Fatalf("the refusal is %v", err)
			}
			return
		}
		if s.Name == "" || len(s.Name) > MaxName || s.Prefetch < 1 || s.Prefetch > 100 ||
			s.TTL < Unset || s.Expires < Unset || s.Start.Offset < 0 || len(s.Bindings) > maxBindings {
			t.Fatalf("accepted %+v", s)
		}
	})
}
