package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/demo/echopb"
)

const (
	unaryMethod        = echopb.Echo_Unary_FullMethodName
	serverStreamMethod = echopb.Echo_ServerStream_FullMethodName
	clientStreamMethod = echopb.Echo_ClientStream_FullMethodName
	bidiMethod         = echopb.Echo_Bidi_FullMethodName
)

type (
	message      = echopb.Message
	unaryHandler = func(context.Context, *play, *message) (*message, error)
	clientScript = func(context.Context, *play)
)

var hello = &message{Text: "hello"}

func sized(n int) *message { return &message{Payload: bytes.Repeat([]byte("ab"), n/2)} }

func callUnary(request *message, options ...grpc.CallOption) clientScript {
	return func(ctx context.Context, p *play) { p.invoke(ctx, unaryMethod, request, options...) }
}

func callStream(method string, requests ...*message) clientScript {
	return func(ctx context.Context, p *play) { p.converse(ctx, method, requests) }
}

func failWith(err error) unaryHandler {
	return func(context.Context, *play, *message) (*message, error) { return nil, err }
}

var callScenarios = []scenario{
	{name: "unary", client: callUnary(hello)},
	{name: "empty message", client: callUnary(&message{})},
	{name: "large message", client: callUnary(sized(1 << 20))},
	{name: "nil reply", client: callUnary(hello), unary: failWith(nil)},
	{name: "untyped nil message", client: callStream(bidiMethod), stream: func(_ *play, stream grpc.ServerStream) error { return stream.SendMsg(nil) }},
	{name: "no deadline", client: func(ctx context.Context, p *play) { p.invoke(context.WithoutCancel(ctx), unaryMethod, hello) }},
	{name: "server stream", client: callStream(serverStreamMethod, hello), stream: func(_ *play, stream grpc.ServerStream) error {
		return errors.Join(stream.RecvMsg(new(message)), stream.SendMsg(hello), stream.SendMsg(&message{}), stream.SendMsg(sized(200_000)))
	}},
	{name: "client stream", client: callStream(clientStreamMethod, hello, &message{}, sized(200_000)), stream: func(_ *play, stream grpc.ServerStream) error {
		for stream.RecvMsg(new(message)) == nil {
			continue
		}
		_ = stream.RecvMsg(new(message)) // the end is reported again
		return stream.SendMsg(hello)
	}},
	{name: "empty stream", client: callStream(bidiMethod)},
	{name: "ping-pong", client: func(ctx context.Context, p *play) {
		stream := p.open(ctx, bidiMethod)
		for _, size := range []int{0, 10, 70_000, 2} {
			p.send(stream, sized(size))
			p.receive(stream)
		}
		p.log("client", stream.CloseSend())
		p.drain(stream)
	}},
	{name: "receiving resets the message", client: callStream(bidiMethod, hello, sized(4)), stream: func(_ *play, stream grpc.ServerStream) error {
		reused := &message{Count: 7}
		return errors.Join(stream.RecvMsg(reused), stream.RecvMsg(reused))
	}},
	{name: "handler returns while the client sends", stream: func(*play, grpc.ServerStream) error { return nil }, client: func(ctx context.Context, p *play) {
		stream := p.open(ctx, bidiMethod)
		p.drain(stream)
		p.log("client", stream.SendMsg(hello))
	}},
	{name: "message changed after sending", client: callStream(bidiMethod), stream: func(_ *play, stream grpc.ServerStream) error {
		reply := sized(100_000)
		first := stream.SendMsg(reply)
		clear(reply.GetPayload())
		return errors.Join(first, stream.SendMsg(reply))
	}},
	{name: "receive that outlives the handler", client: func(ctx context.Context, p *play) {
		keepOpen(ctx, p)
		p.await()
	}, stream: func(p *play, stream grpc.ServerStream) error {
		go func() { // as proxies leave one behind
			defer close(p.cue)
			p.log("straggler", status.Code(stream.(recordedStream).ServerStream.RecvMsg(new(message))))
		}()
		return nil
	}},
	{name: "method of a stream", client: callStream(bidiMethod), stream: func(p *play, stream grpc.ServerStream) error {
		method, ok := grpc.MethodFromServerStream(stream)
		p.log("handler", method, ok, grpc.ServerTransportStreamFromContext(stream.Context()).Method())
		return nil
	}},
	{name: "context ends with the call", client: func(ctx context.Context, p *play) {
		p.invoke(ctx, unaryMethod, hello)
		p.await()
	}, unary: func(ctx context.Context, p *play, request *message) (*message, error) {
		derived, cancel := context.WithTimeout(ctx, time.Hour)
		context.AfterFunc(derived, func() {
			defer cancel()
			p.log("handler", ctx.Err(), context.Cause(ctx), derived.Err())
			close(p.cue)
		})
		return request, nil
	}},
}

var metadataScenarios = []scenario{
	{name: "request metadata", client: func(ctx context.Context, p *play) {
		ctx = metadata.AppendToOutgoingContext(ctx, "Repeated", "1", "repeated", "2, 3", "empty", "", "raw-bin", "\x00\xff,\n",
			"raw-bin", "", "grpc-trace-bin", "\x01", "grpc-custom", "kept", "te", "dropped", "grpc-status", "5")
		p.invoke(ctx, unaryMethod, hello)
		eventually(p.t, "the call to end", func() bool { return p.calls.Load() == 0 })
		p.invoke(ctx, unaryMethod, hello) // from the connection's tables this time
	}},
	{name: "handler edits its metadata", client: callUnary(hello), unary: func(ctx context.Context, p *play, request *message) (*message, error) {
		md, _ := metadata.FromIncomingContext(ctx)
		md["content-type"][0] = "edited"
		md.Set("added", "1")
		p.log("handler", describe(ctx), describe(metadata.NewIncomingContext(ctx, md)), metadata.ValueFromIncomingContext(ctx, "Content-Type"))
		return request, nil
	}},
	{name: "authority", client: callUnary(hello, grpc.CallAuthority("example.test"))},
	{name: "headers and trailers", client: callUnary(hello), unary: setMetadata(nil)},
	{name: "headers and trailers with an error", client: callUnary(hello), unary: setMetadata(status.Error(codes.Aborted, "no"))},
	{name: "trailers only", client: callUnary(hello), unary: func(ctx context.Context, _ *play, _ *message) (*message, error) {
		return nil, errors.Join(grpc.SetTrailer(ctx, metadata.Pairs("why", "because")), io.ErrClosedPipe)
	}},
	{name: "reserved names", client: callUnary(hello), unary: func(ctx context.Context, p *play, request *message) (*message, error) {
		md := metadata.Pairs("content-type", "text/html", "grpc-status", "5", "grpc-message", "forged", "grpc-encoding", "gzip", "user-agent", "x", "kept", "1")
		p.log("handler", grpc.SetHeader(ctx, md), grpc.SetTrailer(ctx, md))
		return request, nil
	}},
	{name: "connection-specific names", client: callUnary(hello), unary: func(ctx context.Context, _ *play, request *message) (*message, error) {
		return request, grpc.SetHeader(ctx, metadata.Pairs("keep-alive", "1"))
	}, differs: []string{` "keep-alive":["1"]]`, `]`}},
	{name: "spaces around values", client: func(ctx context.Context, p *play) {
		p.invoke(metadata.AppendToOutgoingContext(ctx, "spaced", " a "), unaryMethod, hello)
	}, unary: func(ctx context.Context, _ *play, request *message) (*message, error) {
		return request, grpc.SetHeader(ctx, metadata.Pairs("spaced", " b "))
	}},
	{name: "large metadata", client: func(ctx context.Context, p *play) {
		p.invoke(metadata.AppendToOutgoingContext(ctx, "large", strings.Repeat("{}", 20_000)), unaryMethod, hello)
	}, unary: func(ctx context.Context, _ *play, request *message) (*message, error) {
		return request, grpc.SetTrailer(ctx, metadata.MD{"large": metadata.ValueFromIncomingContext(ctx, "large")})
	}},
	{name: "metadata is copied when set", client: callUnary(hello), unary: func(ctx context.Context, p *play, request *message) (*message, error) {
		md := metadata.Pairs("key", "before")
		p.log("handler", grpc.SetHeader(ctx, md), grpc.SetTrailer(ctx, md))
		md.Set("key", "after")
		return request, nil
	}},
	{name: "headers sent twice", client: callUnary(hello), unary: func(ctx context.Context, p *play, request *message) (*message, error) {
		md := metadata.Pairs("key", "value")
		p.log("handler", grpc.SetHeader(ctx, md), grpc.SendHeader(ctx, md))
		p.log("handler", grpc.SendHeader(ctx, md), grpc.SetHeader(ctx, md), grpc.SetHeader(ctx, nil))
		return request, nil
	}},
	{name: "headers after a message", client: callStream(bidiMethod), stream: func(p *play, stream grpc.ServerStream) error {
		md := metadata.Pairs("key", "value")
		p.log("handler", stream.SendMsg(hello), stream.SetHeader(md), stream.SendHeader(md))
		stream.SetTrailer(md)
		return nil
	}},
	{name: "headers arrive before any message", client: func(ctx context.Context, p *play) {
		stream := p.open(ctx, bidiMethod)
		header, err := stream.Header()
		p.log("client", header, err)
		close(p.cue)
		p.drain(stream)
	}, stream: func(p *play, stream grpc.ServerStream) error {
		defer p.await()
		return stream.SendHeader(metadata.Pairs("early", "yes"))
	}},
	{name: "invalid headers", client: callStream(bidiMethod), stream: func(p *play, stream grpc.ServerStream) error {
		for _, md := range []metadata.MD{{"a b": {"1"}}, {"key": {"line\nbreak"}}, {"": {"1"}}, {"Upper": {"1"}}} {
			p.log("handler", status.Code(stream.SetHeader(md)), status.Code(stream.SendHeader(md)))
		}
		return nil
	}},
}

func setMetadata(result error) unaryHandler {
	return func(ctx context.Context, p *play, request *message) (*message, error) {
		for _, value := range []string{"1", "2"} {
			p.log("handler", grpc.SetHeader(ctx, metadata.Pairs("head", value, "head-bin", "\xff"+value)))
			p.log("handler", grpc.SetTrailer(ctx, metadata.Pairs("tail", value, "tail-bin", "\x00"+value)))
		}
		return request, result
	}
}

func withDetails() error {
	st, err := status.New(codes.InvalidArgument, "see details").WithDetails(&errdetails.ErrorInfo{Reason: "TEST"}, &errdetails.RetryInfo{})
	if err != nil {
		return err
	}
	return st.Err()
}

// cancelOnCue cancels the call once its handler is waiting.
func cancelOnCue(script clientScript) clientScript {
	return func(ctx context.Context, p *play) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() { p.await(); cancel() }()
		script(ctx, p)
	}
}

func keepOpen(ctx context.Context, p *play) { p.drain(p.open(ctx, bidiMethod)) }

// The Connect conformance suite and gRPC's table of status codes both ask for
// Unimplemented when a call has too few or too many requests.
var cardinality = []string{`Internal("cardinality`, `Unimplemented("cardinality`}

var failureScenarios = []scenario{
	{name: "status", client: callUnary(hello), unary: failWith(status.Error(codes.NotFound, "100% \t\r\n gone ☃ "))},
	{name: "status with no message", client: callUnary(hello), unary: failWith(status.Error(codes.DataLoss, ""))},
	{name: "status that is not UTF-8", client: callUnary(hello), unary: failWith(status.Error(codes.Internal, "bad \xff byte"))},
	{name: "status with details", client: callUnary(hello), unary: failWith(withDetails())},
	{name: "code out of range", client: callUnary(hello), unary: failWith(status.Error(99, "odd"))},
	{name: "wrapped status", client: callUnary(hello), unary: failWith(fmt.Errorf("loading: %w", withDetails()))},
	{name: "plain error", client: callUnary(hello), unary: failWith(errors.New("plain"))},
	{name: "io.EOF as an error", client: callUnary(hello), unary: failWith(io.EOF)},
	{name: "context.Canceled as an error", client: callUnary(hello), unary: failWith(context.Canceled)},
	{name: "wrapped deadline as an error", client: callUnary(hello), unary: failWith(fmt.Errorf("backend: %w", context.DeadlineExceeded))},
	{name: "error after messages", client: callStream(bidiMethod), stream: func(_ *play, stream grpc.ServerStream) error {
		stream.SetTrailer(metadata.Pairs("tail", "1"))
		_ = stream.SendMsg(hello)
		return withDetails()
	}},
	{name: "unknown service", client: func(ctx context.Context, p *play) { p.invoke(ctx, "/no.Such/Method", hello) }},
	{name: "unknown method", client: func(ctx context.Context, p *play) { p.invoke(ctx, unaryMethod+"2", hello) }},
	{name: "malformed method", client: func(ctx context.Context, p *play) { p.invoke(ctx, "/nothing", hello) },
		differs: []string{"\nstats: *stats.OutTrailer false <nil> map[]", ""}},
	{name: "no request", client: callStream(unaryMethod), differsNatively: cardinality},
	{name: "two requests", client: callStream(unaryMethod, hello, hello), differsNatively: cardinality},
	{name: "no request for a server stream", client: callStream(serverStreamMethod), differsNatively: cardinality},
	{name: "two requests for a server stream", client: callStream(serverStreamMethod, hello, hello), differsNatively: cardinality},
	{name: "request that does not parse", client: callUnary(&message{Payload: []byte{0xff}}, grpc.ForceCodec(rawCodec{"proto"}))},
	{name: "reply that does not marshal", client: callUnary(hello), unary: func(context.Context, *play, *message) (*message, error) {
		return &message{Text: "\xff"}, nil
	}},
	{name: "reply of the wrong type", client: callStream(bidiMethod), stream: func(_ *play, stream grpc.ServerStream) error {
		_ = stream.SendMsg("not a message") // ends the call, whatever the handler returns
		return nil
	}},
	{name: "cancelled unary call", client: cancelOnCue(callUnary(hello)), unary: func(ctx context.Context, p *play, _ *message) (*message, error) {
		close(p.cue)
		<-ctx.Done()
		return nil, ctx.Err()
	}, unstable: "OutTrailer"},
	{name: "cancelled while receiving", client: cancelOnCue(keepOpen), stream: func(p *play, stream grpc.ServerStream) error {
		close(p.cue)
		return stream.RecvMsg(new(message))
	}, unstable: "OutTrailer"},
	{name: "sending after cancellation", client: cancelOnCue(keepOpen), stream: func(p *play, stream grpc.ServerStream) error {
		close(p.cue)
		<-stream.Context().Done()
		time.Sleep(20 * time.Millisecond) // grpc-go closes the stream just after its context
		p.log("handler", stream.SendMsg(hello) != nil, stream.SendHeader(nil) != nil)
		return nil
	}, unstable: "OutTrailer"},
	{name: "deadline", client: func(ctx context.Context, p *play) {
		p.invoke(ctx, unaryMethod, &message{}) // connects, outside the deadline
		eventually(p.t, "the call to end", func() bool { return p.calls.Load() == 0 })
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		p.log("client", status.Code(p.conn.Invoke(ctx, unaryMethod, hello, new(message))))
	}, unary: func(ctx context.Context, p *play, request *message) (*message, error) {
		if request.GetText() == "" {
			return request, nil
		}
		deadline, _ := ctx.Deadline()
		p.log("handler", time.Until(deadline) <= 500*time.Millisecond)
		<-ctx.Done() // by its own timer or the client's reset, whichever is first
		return nil, status.Error(codes.DeadlineExceeded, "late")
	}, unstable: "OutTrailer"},
}

var useGzip = grpc.UseCompressor(gzip.Name)

var optionScenarios = []scenario{
	{name: "gzip", client: callUnary(sized(10_000), useGzip)},
	{name: "gzip and an empty message", client: callUnary(&message{}, useGzip)},
	{name: "gzip on a stream", client: func(ctx context.Context, p *play) {
		p.converse(ctx, bidiMethod, []*message{sized(1000), {}, hello}, useGzip)
	}},
	{name: "gzip and an error", client: callUnary(hello, useGzip), unary: failWith(withDetails())},
	{name: "registered compressor", client: callUnary(hello, grpc.UseCompressor(reverser{}.Name()))},
	{name: "handler turns compression on", client: callUnary(sized(1000)), unary: compressWith(gzip.Name)},
	{name: "handler chooses a registered compressor", client: callUnary(hello), unary: compressWith(reverser{}.Name())},
	{name: "handler turns compression off", client: callUnary(sized(1000), useGzip), unary: compressWith(encoding.Identity)},
	{name: "handler names an unknown compressor", client: callUnary(hello), unary: compressWith("lz99")},
	{name: "grpc-go's compressor functions", client: callUnary(sized(1000)), unary: func(ctx context.Context, p *play, request *message) (*message, error) {
		names, err := grpc.ClientSupportedCompressors(ctx)
		p.log("handler", slices.Contains(names, gzip.Name), err)
		p.log("handler", grpc.SetSendCompressor(ctx, "lz99"), grpc.SetSendCompressor(ctx, gzip.Name))
		p.log("handler", grpc.SendHeader(ctx, nil), grpc.SetSendCompressor(ctx, gzip.Name))
		return request, nil
	}},
	{name: "prepared messages", client: sendPrepared(), stream: replyPrepared},
	{name: "prepared messages with gzip", client: sendPrepared(useGzip), stream: replyPrepared},
	{name: "request at the limit", options: options{maxRecv: 102}, client: callUnary(sized(100))},
	{name: "request over the limit", options: options{maxRecv: 101}, client: callUnary(sized(100))},
	{name: "request over the limit once decompressed", options: options{maxRecv: 500}, client: callUnary(sized(10_000), useGzip)},
	{name: "streamed request over the limit", options: options{maxRecv: 50}, client: callStream(bidiMethod, hello, sized(100), hello)},
	{name: "handler ignores a failed receive", options: options{maxRecv: 50}, client: callStream(bidiMethod, sized(100)), stream: func(_ *play, stream grpc.ServerStream) error {
		_ = stream.RecvMsg(new(message))
		return nil
	}},
	{name: "reply at the limit", options: options{maxSend: 102}, client: callUnary(sized(100))},
	{name: "reply over the limit", options: options{maxSend: 101}, client: callUnary(sized(100))},
	{name: "reply within the limit once compressed", options: options{maxSend: 500}, client: callUnary(sized(10_000), useGzip)},
	{name: "streamed reply over the limit", options: options{maxSend: 50}, client: callStream(bidiMethod, hello, sized(100))},
	{name: "unknown service handler", options: options{unknown: true}, client: callStream("/no.Such/Method", hello, hello)},
	{name: "unknown method handler", options: options{unknown: true}, client: callStream(unaryMethod+"2", hello)},
	{name: "proto subtype", client: callUnary(hello, grpc.CallContentSubtype("proto"))},
	{name: "unknown codec", client: callUnary(&message{Payload: []byte("\x12\x02hi")}, grpc.ForceCodec(rawCodec{"unheard-of"}))},
	{name: "registered codec", client: callUnary(sized(10), grpc.CallContentSubtype("raw"))},
	{name: "forced codec", options: options{codec: rawCodec{"forced"}}, client: callUnary(sized(10), grpc.ForceCodec(rawCodec{"proto"}))},
	{name: "forced V2 codec", options: options{codecV2: rawCodecV2{}}, client: callUnary(sized(100_000), grpc.ForceCodec(rawCodec{"proto"}))},
}

func compressWith(name string) unaryHandler {
	return func(ctx context.Context, p *play, request *message) (*message, error) {
		p.log("handler", p.stack.setSendCompressor(ctx, name) != nil)
		return request, nil
	}
}

func sendPrepared(options ...grpc.CallOption) clientScript {
	return func(ctx context.Context, p *play) {
		stream, prepared := p.open(ctx, bidiMethod, options...), new(grpc.PreparedMsg)
		p.log("client", prepared.Encode(stream, sized(1000)), stream.SendMsg(prepared), stream.CloseSend())
		p.drain(stream)
	}
}

func replyPrepared(_ *play, stream grpc.ServerStream) error {
	request, prepared := new(message), new(grpc.PreparedMsg)
	return errors.Join(stream.RecvMsg(request), prepared.Encode(stream, request), stream.SendMsg(prepared), stream.SendMsg(prepared))
}

func init() {
	encoding.RegisterCodec(rawCodec{"raw"})
	encoding.RegisterCompressor(reverser{})
}

// rawCodec sends a message's payload alone. Like many codecs of proxies, it
// keeps the bytes it is given.
type rawCodec struct{ name string }

func (c rawCodec) Name() string                { return c.name }
func (rawCodec) Marshal(v any) ([]byte, error) { return v.(*message).GetPayload(), nil }
func (rawCodec) Unmarshal(data []byte, v any) error {
	v.(*message).Payload = data
	return nil
}

type rawCodecV2 struct{}

func (rawCodecV2) Name() string { return "forced" }

func (rawCodecV2) Marshal(v any) (mem.BufferSlice, error) {
	payload := v.(*message).GetPayload()
	half := len(payload) / 2
	return mem.BufferSlice{mem.Copy(payload[:half], mem.DefaultBufferPool()), mem.SliceBuffer(payload[half:])}, nil
}

func (rawCodecV2) Unmarshal(data mem.BufferSlice, v any) error {
	v.(*message).Payload = data.Materialize()
	return nil
}

// reverser is a compressor that no stack has built in.
type reverser struct{}

func (reverser) Name() string { return "reverse" }

func (reverser) Compress(w io.Writer) (io.WriteCloser, error) { return &reversingWriter{to: w}, nil }

func (reverser) Decompress(r io.Reader) (io.Reader, error) {
	data, err := io.ReadAll(r)
	slices.Reverse(data)
	return bytes.NewReader(data), err
}

type reversingWriter struct {
	bytes.Buffer
	to io.Writer
}

func (w *reversingWriter) Close() error {
	slices.Reverse(w.Bytes())
	_, err := w.WriteTo(w.to)
	return err
}
