package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/cmd/bench/internal/corpus"
	"github.com/godwit/godwit/cmd/bench/internal/gen/pb"
	"github.com/godwit/godwit/cmd/bench/internal/gen/shoppb"
)

// prefixSize is the length of gRPC's compression flag and message length.
const prefixSize = 5

// A workload is a method with the requests to send and the replies to expect.
type workload struct {
	path     string
	requests [][]byte // each with its prefix
	// A reply may be any of these, since List deals its pages to all connections.
	replies    []proto.Message
	replySizes []int
}

func newWorkload(method, requestFile string) (*workload, error) {
	var requests, replies []proto.Message
	switch method {
	case "shop.v1.Orders/List":
		requests = []proto.Message{new(shoppb.ListRequest)}
		replies = messages(corpus.Pages())
	case "shop.v1.Orders/Echo":
		requests = messages(corpus.Pages())
		replies = requests
	case "opentelemetry.proto.collector.trace.v1.TraceService/Export":
		requests = messages(corpus.Traces())
		replies = []proto.Message{new(collectorpb.ExportTraceServiceResponse)}
	case "flex.FlexService/NormalRPC":
		request, err := readFlexRequest(requestFile)
		if err != nil {
			return nil, err
		}
		requests = []proto.Message{request}
		replies = []proto.Message{&pb.FlexReply{Msg: request.GetMsg()}}
	default:
		return nil, fmt.Errorf("--call: no workload for %q", method)
	}
	w := &workload{path: "/" + method, replies: replies}
	for _, request := range requests {
		prefix := binary.BigEndian.AppendUint32([]byte{0}, uint32(proto.Size(request)))
		body, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(prefix, request)
		if err != nil {
			return nil, err
		}
		w.requests = append(w.requests, body)
	}
	for _, reply := range replies {
		w.replySizes = append(w.replySizes, proto.Size(reply))
	}
	return w, nil
}

func messages[M proto.Message](typed []M) []proto.Message {
	all := make([]proto.Message, len(typed))
	for i, message := range typed {
		all[i] = message
	}
	return all
}

func readFlexRequest(file string) (*pb.FlexRequest, error) {
	request := new(pb.FlexRequest)
	if file == "" {
		return request, nil
	}
	wire, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return request, proto.Unmarshal(wire, request)
}

// checkFraming judges a reply by its prefix and its size, which is all that a
// measured call has time for.
func (w *workload) checkFraming(prefix [prefixSize]byte, received int) error {
	compressed := prefix[0] == 1
	size := int(binary.BigEndian.Uint32(prefix[1:]))
	switch {
	case received != prefixSize+size:
		return errors.New("the reply is not one whole message")
	case compressed != (*compression != ""):
		return errors.New("the reply's compression is not what was asked for")
	case !compressed && !slices.Contains(w.replySizes, size):
		return errors.New("the reply has the wrong size")
	}
	return nil
}
