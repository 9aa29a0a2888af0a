package connectadapter

import (
	"context"
	"errors"
	"io"
	"os"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/meter"
	"github.com/godwit/godwit/internal/protocol"
)

// protocolNames are the values of CallInfo.Protocol.
var protocolNames = [...]string{
	protocol.GRPC:    connect.ProtocolNameGRPC,
	protocol.GRPCWeb: connect.ProtocolNameGRPCWeb,
	protocol.Connect: connect.ProtocolNameConnect,
	protocol.Twirp:   "twirp",
	protocol.REST:    "rest",
}

func toStats(sizes meter.Sizes) connect.MessageStats {
	return connect.MessageStats{Size: sizes.Plain, CompressedSize: sizes.Compressed}
}

// toStatus returns a handler's error as the client should see it. As in
// connect-go's own server, only a *connect.Error made in this process keeps its
// message: any other error may hold what the client must not learn.
func toStatus(err error) error {
	e, ok := errors.AsType[*connect.Error](err)
	switch {
	case err == nil:
		return nil
	case ok && e.IsRemote():
		return status.Error(codes.Internal, "")
	case ok:
	case errors.Is(err, context.Canceled):
		return status.Error(codes.Canceled, "")
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return status.Error(codes.DeadlineExceeded, "")
	default:
		return status.Error(codes.Unknown, "")
	}
	full := &spb.Status{Code: int32(e.Code()), Message: e.Message()}
	if full.Code == int32(codes.OK) {
		full.Code = int32(codes.Unknown) // it is still an error
	}
	for _, detail := range e.Details() {
		full.Details = append(full.Details, connectproto.ErrorDetailToAny(detail))
	}
	return status.ErrorProto(full)
}

// fromStatus returns an error of a gRPC call as a *connect.Error. It leaves nil
// and io.EOF as they are.
func fromStatus(err error, remote bool) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	st := status.Convert(err)
	e := connect.NewError(connect.Code(st.Code()), st.Message()).WithCause(err)
	for _, detail := range st.Proto().GetDetails() {
		if d, err := connectproto.NewErrorDetail(detail); err == nil {
			e = e.WithDetail(d)
		}
	}
	if remote {
		return e.WithRemote()
	}
	return e
}
