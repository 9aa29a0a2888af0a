package contestant

import (
	"context"
	"crypto/sha512"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/cmd/bench/internal/gen/pb"
)

const blockFor = 50 * time.Millisecond

// Service holds the handlers that every stack runs.
type Service struct {
	blockEvery uint64
	extraWork  bool
	calls      *atomic.Uint64
}

// Unary returns the request.
func (s Service) Unary(_ context.Context, request *pb.Message) (*pb.Message, error) {
	s.handicap()
	return request, nil
}

// NormalRPC returns the request's message.
func (s Service) NormalRPC(_ context.Context, request *pb.FlexRequest) (*pb.FlexReply, error) {
	s.handicap()
	// Moved, not shared, so that both messages may go back to a pool.
	reply := &pb.FlexReply{Msg: request.GetMsg()}
	request.Msg = nil
	return reply, nil
}

// HasPools reports whether this build's messages have vtprotobuf's pools.
func HasPools() bool {
	_, ok := any(new(pb.Message)).(interface{ ReturnToVTPool() })
	return ok
}

// EchoStream sends each message back as it arrives.
func EchoStream(receive func() (*pb.Message, error), send func(*pb.Message) error) error {
	for {
		request, err := receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := send(request); err != nil {
			return err
		}
	}
}

var ballast [16 << 10]byte

func hashBallast() { sha512.Sum512(ballast[:]) }

func (s Service) handicap() {
	if s.extraWork {
		hashBallast()
	}
	if s.blockEvery != 0 && s.calls.Add(1)%s.blockEvery == 0 {
		time.Sleep(blockFor)
	}
}
