package call

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/encoding"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

// contentCodings are the compressors whose names mean the same to HTTP, best first.
var contentCodings = [...]string{"zstd", "gzip", "br"}

// withCompression returns a stream that compresses a large response for Accept-Encoding
// alone, if the server was asked to. It works on the whole body, below the protocol, so
// a browser undoes it without any help from a client library.
func (c *serverCall) withCompression(st stream.Server) stream.Server {
	if c.server.config.CompressFrom <= 0 {
		return st
	}
	return &compressingStream{Server: st, call: c}
}

type compressingStream struct {
	stream.Server
	call *serverCall
}

func (s *compressingStream) Send(b stream.Batch) error {
	whole := b.Head != nil && b.End
	if whole && b.Data.Len() >= s.call.server.config.CompressFrom && s.isPlain(b.Head) {
		s.compress(&b)
	}
	return s.Server.Send(b)
}

// isPlain reports whether nobody has decided yet how a response is compressed. A handler
// may refuse compression, as it must for a secret that is sent beside the client's text.
func (s *compressingStream) isPlain(head *stream.Head) bool {
	encoded := head.Get("content-encoding") != "" || head.Get("grpc-encoding") != "" || head.Get("connect-content-encoding") != ""
	if encoded || head.Status == http.StatusPartialContent {
		return false
	}
	c := s.call
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.extras == nil || !c.extras.chosen
}

func (s *compressingStream) compress(b *stream.Batch) {
	fields := slices.Clone(b.Head.Fields)
	if !slices.Contains(fields, unary.VaryEncoding) {
		fields = append(fields, unary.VaryEncoding)
	}
	head := &stream.Head{Status: b.Head.Status, Fields: fields}
	b.Head = head
	compressor := acceptedCoding(s.Request())
	if compressor == nil {
		return
	}
	packed, err := codec.Compress(compressor, b.Data.Bytes())
	if err != nil || packed.Len() >= b.Data.Len() {
		packed.Free()
		return // The response is as good without it.
	}
	b.Data.Free()
	b.Data = packed
	for i := range fields {
		if fields[i].Name == "content-length" {
			fields[i].Value = strconv.Itoa(packed.Len())
		}
	}
	head.Fields = append(head.Fields, stream.Field{Name: "content-encoding", Value: compressor.Name()})
}

// acceptedCoding returns the best registered compressor that a request accepts, or nil.
func acceptedCoding(request *stream.Head) encoding.Compressor {
	var listed protocol.Request
	for _, f := range request.Fields {
		if f.Name == "accept-encoding" {
			unary.AddAccepted(&listed, f.Value)
		}
	}
	accepted := strings.Split(listed.Accept, ",")
	for _, name := range contentCodings {
		if compressor := encoding.GetCompressor(name); compressor != nil && slices.Contains(accepted, name) {
			return compressor
		}
	}
	return nil
}
