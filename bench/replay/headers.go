package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"

	"golang.org/x/net/http2/hpack"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/grpcstack"
)

// A headerWriter makes the header blocks of one connection's calls. It has
// grpc-go's encoder and order of fields, so a server sees the bytes, and the
// churn in its HPACK table, that a stock client would cause.
type headerWriter struct {
	fields  []hpack.HeaderField // those that never change
	block   bytes.Buffer
	encoder *hpack.Encoder
	random  *rand.Rand
}

func newHeaderWriter(load contestant.Load, path string, seed int) *headerWriter {
	scheme := "http"
	if load.TLS != nil {
		scheme = "https"
	}
	h := &headerWriter{random: rand.New(rand.NewPCG(uint64(seed), 1))}
	h.encoder = hpack.NewEncoder(&h.block)
	h.fields = []hpack.HeaderField{
		{Name: ":method", Value: "POST"},
		{Name: ":scheme", Value: scheme},
		{Name: ":path", Value: path},
		{Name: ":authority", Value: load.Address},
		{Name: "content-type", Value: "application/grpc"},
		{Name: "user-agent", Value: "replay"},
		{Name: "te", Value: "trailers"},
	}
	if *compression != "" {
		h.fields = append(h.fields,
			hpack.HeaderField{Name: "grpc-encoding", Value: *compression},
			hpack.HeaderField{Name: "grpc-accept-encoding", Value: *compression})
	}
	return h
}

// next returns a block that is valid until the next call.
func (h *headerWriter) next() []byte {
	h.block.Reset()
	for _, field := range h.fields {
		h.write(field.Name, field.Value)
	}
	if *grpcstack.Production {
		// This is what is left of five seconds, in microseconds.
		h.write("grpc-timeout", strconv.Itoa(5_000_000-h.random.IntN(100_000))+"u")
		h.write("authorization", grpcstack.Authorization)
		h.write("x-request-id", h.requestID())
		h.write("x-tenant", "acme")
		h.write("x-region", "eu-west-1")
		h.write("x-client-version", "1.42.0")
	}
	return h.block.Bytes()
}

func (h *headerWriter) write(name, value string) {
	_ = h.encoder.WriteField(hpack.HeaderField{Name: name, Value: value}) // a buffer takes any bytes
}

func (h *headerWriter) requestID() string {
	digits := fmt.Sprintf("%016x%016x", h.random.Uint64(), h.random.Uint64())
	return digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:]
}
