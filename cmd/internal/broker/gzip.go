package broker

import (
	"bytes"
	"compress/gzip"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	encodingHeader = "Transfer-Encoding"
	// maxEntry is what fits in a 1 MiB stream frame beside the framing.
	maxEntry = 1<<20 - 1<<10
)

// deflate compresses a stream message that would not fit in a frame.
func deflate(message *arkepb.Message) error {
	room := maxEntry - provider.HeaderBytes(message.GetHeaders())
	if len(message.GetBody()) <= room {
		return nil
	}
	if _, encoded := message.GetHeaders()[encodingHeader]; !encoded {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		// Writes to a bytes.Buffer cannot fail.
		_, _ = w.Write(message.GetBody())
		_ = w.Close()
		if packed.Len() <= room {
			if message.Headers == nil {
				message.Headers = make(map[string]string, 1)
			}
			message.Headers[encodingHeader], message.Body = "gzip", packed.Bytes()
			return nil
		}
	}
	return status.Errorf(codes.InvalidArgument, "a stream message must fit in 1 MiB after compression; this body has %d bytes and does not", len(message.GetBody()))
}

// inflate undoes deflate. An entry that is corrupt or would exceed the limit
// stays as it is, header included, so that the client can still see and settle it.
func inflate(entry *provider.Entry, limit int) {
	if entry.Headers[encodingHeader] != "gzip" {
		return
	}
	r, err := gzip.NewReader(bytes.NewReader(entry.Body))
	if err != nil {
		return
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err == nil && len(body) <= limit {
		entry.Body = body
		delete(entry.Headers, encodingHeader)
	}
}
