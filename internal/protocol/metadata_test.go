package protocol

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/stream"
)

func TestRequestMetadataAndValueAgreeWithAPlainReading(t *testing.T) {
	names := []string{"a", "b", "c", "d", "e", "f", "g", "h", "i", "a-bin", "b-bin", "host", "te", "grpc-timeout", "user-agent"}
	values := []string{"", "YQ", "YWI=", "YQ, YWJj"}
	r := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		head, want := &stream.Head{Authority: []string{"", "authority"}[r.IntN(2)]}, metadata.MD{}
		for range r.IntN(14) {
			f := stream.Field{Name: names[r.IntN(len(names))], Value: values[r.IntN(len(values))]}
			head.Fields = append(head.Fields, f)
			if err := AddField(want, f); err != nil {
				t.Fatal(err)
			}
		}
		if head.Authority != "" {
			want.Set(":authority", head.Authority)
		} else if hosts := want["host"]; len(hosts) > 0 && hosts[0] != "" {
			want.Set(":authority", hosts[0])
		}
		for _, name := range []string{"host", "te", "grpc-timeout"} {
			want.Delete(name)
		}

		got := RequestMetadata(head)
		for _, kept := range got {
			_ = append(kept, "an append must not reach another name's value")
		}
		if !maps.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("%v gives %q, want %q", head, got, want)
		}
		for _, name := range append(names, ":authority") {
			if value, first := RequestValue(head, name), append(want[name], "")[0]; value != first {
				t.Fatalf("%s of %v is %q, want %q", name, head, value, first)
			}
		}
	}
}
