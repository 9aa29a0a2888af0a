package probe

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/dial"
	"github.com/godwit/godwit/cmd/internal/load/feed"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/printable"
)

// StatusError is a call that was made and did not end in OK.
type StatusError struct{ text string }

func (e *StatusError) Error() string { return e.text }

// exchange is one call.
type exchange struct {
	*Probe
	types  *schema.Schema
	method protoreflect.MethodDescriptor
	codec  *payload.Codec
}

// Call calls the config's method once and prints each reply as JSON. A
// streaming client whose data is @ sends each JSON value as it is read.
func (p *Probe) Call(ctx context.Context) (err error) {
	c := p.Config
	target := load.NewTarget(&c)
	defer target.Close()
	e := exchange{Probe: p}
	e.types, err = target.Schema(ctx)
	if err != nil {
		return err
	}
	p.warn(target.Warnings()...)
	e.method, err = target.Method(e.types)
	if err != nil {
		return err
	}
	interactive := e.method.IsStreamingClient() && strings.TrimSpace(c.Data.Text) == "@" && c.DataFile == "" && c.BinaryFile == ""
	if interactive {
		c.Data = config.Document{}
	}
	input, err := payload.ReadInput(&c, p.Stdin)
	if err != nil {
		return err
	}
	request, err := e.build(input)
	if err != nil {
		return err
	}
	conns, err := target.Conns(ctx)
	if err != nil {
		return err
	}
	p.warn(input.Warning(&c), dial.Fallback(&c, conns))
	messages := e.fromStdin
	if !interactive {
		messages = func(yield func(*payload.Message, error) bool) { yieldAll(request.Messages, yield) }
	}
	e.codec = &payload.Codec{JSON: c.Codec == "json", Types: e.types}
	return e.run(metadata.NewOutgoingContext(ctx, request.Metadata), conns[0], messages)
}

func (e *exchange) build(input *payload.Input) (payload.Request, error) {
	source, err := payload.NewSource(&e.Config, input, e.types, e.method)
	if err != nil {
		return payload.Request{}, err
	}
	e.warn(source.Warnings...)
	if source.Rotates() {
		e.warn(fmt.Sprintf("%s takes one message, so only the first of %s is sent", e.method.Name(), input.Data.Origin))
	}
	builder := source.NewBuilder()
	if uses := source.Uses(); uses.Row && e.Config.Feed != "" {
		row, err := firstRow(e.Config.Feed, uses.Columns)
		if err != nil {
			return payload.Request{}, fmt.Errorf("feed: %w", err)
		}
		builder.SetScope(row, nil)
	}
	request, err := builder.Request(0, "g0c0")
	if md, constant := source.ConstantMetadata(); constant {
		request.Metadata = md
	}
	return request, err
}

func firstRow(path string, columns []string) (feed.Row, error) {
	rows, err := feed.OpenRows(path, columns)
	if err != nil {
		return nil, err
	}
	return rows.At(0)
}

func yieldAll(messages []*payload.Message, yield func(*payload.Message, error) bool) bool {
	for _, message := range messages {
		if !yield(message, nil) {
			return false
		}
	}
	return true
}

func (e *exchange) fromStdin(yield func(*payload.Message, error) bool) {
	decoder := json.NewDecoder(transform.NewReader(e.Stdin, unicode.BOMOverride(transform.Nop)))
	for n := 1; ; n++ {
		origin := fmt.Sprintf("%s, value %d", payload.StandardInput, n)
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			yield(nil, fmt.Errorf("%s: %w", origin, err))
			return
		}
		request, err := e.build(&payload.Input{Data: config.Document{Text: string(value), Origin: origin}})
		if err != nil {
			yield(nil, err)
			return
		}
		if !yieldAll(request.Messages, yield) {
			return
		}
	}
}

func (e *exchange) run(ctx context.Context, conn grpc.ClientConnInterface, messages iter.Seq2[*payload.Message, error]) error {
	if e.Config.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.Config.Timeout)
		defer cancel()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	kind := &grpc.StreamDesc{ClientStreams: e.method.IsStreamingClient(), ServerStreams: e.method.IsStreamingServer()}
	stream, err := conn.NewStream(ctx, kind, schema.Path(e.method), e.codec.CallOptions()...)
	if err != nil {
		return e.statusError(err)
	}
	// The sender is not waited for: it may be reading a terminal when the
	// server ends the call.
	sendFailure := make(chan error, 1)
	go func() {
		if err := e.send(stream, messages); err != nil {
			sendFailure <- err
			cancel()
		}
	}()
	err = e.receive(stream)
	if len(sendFailure) > 0 {
		// An interruption ends the reading of input too, and is the call's to report.
		if failure := <-sendFailure; !errors.Is(failure, context.Canceled) {
			return failure
		}
	}
	return err
}

func (e *exchange) send(stream grpc.ClientStream, messages iter.Seq2[*payload.Message, error]) error {
	for message, err := range messages {
		if err != nil {
			return err
		}
		if err := stream.SendMsg(message); errors.Is(err, io.EOF) {
			return nil // receive reports why
		} else if err != nil {
			return e.statusError(err)
		}
	}
	return stream.CloseSend()
}

func (e *exchange) receive(stream grpc.ClientStream) error {
	if header, err := stream.Header(); err == nil {
		e.showMetadata("header", header)
	}
	// A reply that does not fit fails the command, but only after the rest is shown.
	var misfit error
	for {
		reply := payload.Reply{Keep: true}
		err := stream.RecvMsg(&reply)
		if err == nil {
			shown := e.codec.Show(e.method.Output(), reply.Bytes, e.Style)
			if _, err := fmt.Fprintln(e.Stdout, indented(shown.JSON)); err != nil {
				return err
			}
			e.warn(shown.Warnings...)
			misfit = cmp.Or(misfit, shown.Misfit)
			if e.method.IsStreamingServer() {
				continue
			}
		}
		e.showMetadata("trailer", stream.Trailer())
		if misfit != nil {
			misfit = fmt.Errorf("the reply is not a %s: %w", e.method.Output().FullName(), misfit)
		}
		if err == nil || errors.Is(err, io.EOF) {
			return misfit
		}
		return errors.Join(e.statusError(err), misfit)
	}
}

func (e *exchange) showMetadata(kind string, md metadata.MD) {
	if !e.Verbose {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(md)) {
		for _, value := range md[key] {
			if strings.HasSuffix(key, "-bin") {
				value = base64.StdEncoding.EncodeToString([]byte(value))
			}
			e.note(fmt.Sprintf("%s %s: %s", kind, key, printable.Escape(value)))
		}
	}
}

func (e *exchange) statusError(err error) error {
	s := status.Convert(err)
	lines := []string{s.Code().String() + ": " + printable.Escape(s.Message())}
	for _, detail := range s.Proto().GetDetails() {
		raw, _ := proto.Marshal(detail) // it was decoded from the same form
		shown := (&payload.Codec{Types: e.types}).Show(detail.ProtoReflect().Descriptor(), raw, e.Style)
		e.warn(shown.Warnings...)
		lines = append(lines, "  detail: "+printable.Escape(shown.JSON))
	}
	return &StatusError{strings.Join(lines, "\n")}
}
