package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/httprule"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/test/shelfpb"
)

// FuzzQuery holds that a query gives a valid message or an error, never sets the path's
// field, agrees with package url, and does the same to a message of other descriptors.
func FuzzQuery(f *testing.F) {
	get := shelfpb.File_shelf_proto.Services().Get(0).Methods().ByName("Get")
	router, err := httprule.Load([]protoreflect.MethodDescriptor{get}, nil)
	if err != nil {
		f.Fatal(err)
	}
	binding, _ := router.Find("GET", httprule.Path{"v1", "titles", "t"})
	twin, err := protodesc.NewFile(protodesc.ToFileDescriptorProto(shelfpb.File_shelf_proto), protoregistry.GlobalFiles)
	if err != nil {
		f.Fatal(err)
	}
	f.Add("tags=a+b&tags=%2F&labels[x]=1&genre=POETRY&title=no&sequel.sequel.pages=-2&unknown.x")
	f.Add("createTime=2020-01-02T03:04:05.5%2B01:00&loan=-1.5s&signed=1&notes={\"a\":[1]}&cover=-_8&price=1e3&person=p")
	f.Add("loan=315576000000s&branch=1&person=2;")
	f.Fuzz(func(t *testing.T, query string) {
		book, dynamic := new(shelfpb.Book), dynamicpb.NewMessage(twin.Messages().ByName("Book"))
		err := setParameters(book.ProtoReflect(), binding, "", query)
		if other := setParameters(dynamic, binding, "", query); (err == nil) != (other == nil) {
			t.Fatalf("got %v, and with other descriptors %v", err, other)
		}
		if err != nil {
			if len(err.Error()) > 3000 {
				t.Errorf("the error has %d bytes", len(err.Error()))
			}
			return
		}
		want, err := proto.MarshalOptions{Deterministic: true}.Marshal(book)
		again, _ := proto.MarshalOptions{Deterministic: true}.Marshal(dynamic)
		if err != nil || book.GetTitle() != "" || !bytes.Equal(want, again) {
			t.Errorf("got %v and %v, %v", book, dynamic, err)
		}
		values, err := url.ParseQuery(query)
		if strings.Count(query, "&") < MaxParameters && (err != nil || !slices.Equal(values["tags"], book.GetTags())) {
			t.Errorf("got %q, and package url %q, %v", book.GetTags(), values["tags"], err)
		}
	})
}

type readerSource struct{ io.Reader }

func (s readerSource) Recv(held *buffer.Buf, want int) (*buffer.Buf, error) {
	return stream.RecvFrom(s.Reader, held, want)
}

func (readerSource) Trailers() []stream.Field { return nil }

// FuzzSplit holds that a body is cut where package json cuts it, for as long as it has objects.
func FuzzSplit(f *testing.F) {
	f.Add(`{"a":"}\"\\"}{"b":[{}]}` + "\n\n" + `{"c":`)
	f.Add(`"a" 12 ]{`)
	f.Fuzz(func(t *testing.T, body string) {
		s := splitter{source: readerSource{iotest.OneByteReader(strings.NewReader(body))}}
		reference, agreed := json.NewDecoder(strings.NewReader(body)), true
		for {
			var want json.RawMessage
			agreed = agreed && reference.Decode(&want) == nil && want[0] == '{'
			got, err := s.nextValue(len(body))
			if agreed && !bytes.Equal(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil || len(got) == 0 {
				t.Fatalf("got %q, %v", got, err)
			}
		}
	})
}
