package grpcwire

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/godwit/godwit/internal/stream"
)

func TestTrailersWithinKeepWhatMattersMost(t *testing.T) {
	message := strings.Repeat("строка 世界 ", 2000)
	small := wrapperspb.String("retry later")
	st, err := status.New(codes.InvalidArgument, message).WithDetails(wrapperspb.Bytes(make([]byte, 50_000)), small)
	if err != nil {
		t.Fatal(err)
	}
	md := metadata.Pairs("id", "7", "bulk", strings.Repeat("x", 50_000))
	for room := int64(50); room < 40_000; room += room / 7 {
		fields := TrailersWithin(st, md, room)
		head := stream.Head{Fields: fields}
		text := strings.TrimSuffix(DecodeMessage(head.Get("grpc-message")), "...")
		if size := stream.ListSize(fields); size > room || size < room-100 {
			t.Errorf("%d bytes of fields for room of %d", size, room)
		}
		if head.Get("grpc-status") != "3" || !strings.HasPrefix(message, text) || !utf8.ValidString(text) {
			t.Errorf("in room of %d: %.200q", room, fields)
		}
		if room > 2000 && (head.Get("id") != "7" || head.Get(DetailsField) == "" || len(text) < leastMessage) {
			t.Errorf("room of %d lacks a small trailer, a small detail or the start of the message", room)
		}
	}
	if got := TrailersWithin(st, nil, 1<<20); !slices.Equal(got, Trailers(st, nil)) {
		t.Error("an error that fits was changed")
	}
}
