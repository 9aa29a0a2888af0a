// Package connectadapter runs connect-go v2 services and clients on Godwit's
// engine, with their generated code unchanged.
//
// A service registered here is served like any other: over every enabled
// protocol, through the server's gRPC interceptors, stats handlers and limits,
// and then through the connect.Server's own interceptors.
//
// Servers from connect-go v1 need no adapter: they are http.Handlers, and mount
// with godwit.HTTPHandler.
package connectadapter

import (
	"context"
	"fmt"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	connectwire "github.com/godwit/godwit/internal/protocol/connect"
	"github.com/godwit/godwit/internal/server/call"
)

// Register adds the methods that services has now to server, which is usually a
// *godwit.Server. It fails, adding none, if a method has no protobuf schema. A
// handler set with SetUnknownHandler is not a method, and is not served.
func Register(server grpc.ServiceRegistrar, services *connect.Server) error {
	var descs []*grpc.ServiceDesc
	service := &service{Server: services, free: map[string]bool{}}
	byName := map[string]*grpc.ServiceDesc{}
	for spec := range services.Specs() {
		schema, isProto := spec.Schema.(protoreflect.MethodDescriptor)
		serviceName, name, ok := strings.Cut(strings.TrimPrefix(spec.Procedure, "/"), "/")
		if !isProto || !ok {
			return fmt.Errorf("connectadapter: %q needs a procedure of the form /service/method and a protoreflect.MethodDescriptor as its schema", spec.Procedure)
		}
		desc := byName[serviceName]
		if desc == nil {
			desc = &grpc.ServiceDesc{ServiceName: serviceName, HandlerType: (*any)(nil), Metadata: schema.ParentFile().Path()}
			byName[serviceName], descs = desc, append(descs, desc)
		}
		service.free[spec.Procedure] = spec.IdempotencyLevel == connect.IdempotencyNoSideEffects
		m := &method{services: services, spec: spec, request: messageType(schema.Input())}
		if spec.StreamType == connect.StreamTypeUnary {
			desc.Methods = append(desc.Methods, grpc.MethodDesc{MethodName: name, Handler: m.serveUnary})
		} else {
			stream := streamDesc(spec)
			stream.StreamName, stream.Handler = name, m.serveStream
			desc.Streams = append(desc.Streams, stream)
		}
	}
	for _, desc := range descs {
		server.RegisterService(desc, service)
	}
	return nil
}

// A service is what the gRPC server holds as the methods' implementation.
type service struct {
	*connect.Server
	free map[string]bool // by procedure
}

// FreeOfSideEffects implements call.Declarer. connect-go goes by a method's Spec,
// whose schema need not be in protobuf's registry.
func (s *service) FreeOfSideEffects(procedure string) bool { return s.free[procedure] }

func streamDesc(spec connect.Spec) grpc.StreamDesc {
	return grpc.StreamDesc{
		ClientStreams: spec.StreamType&connect.StreamTypeClient != 0,
		ServerStreams: spec.StreamType&connect.StreamTypeServer != 0,
	}
}

func messageType(descriptor protoreflect.MessageDescriptor) protoreflect.MessageType {
	if t, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName()); err == nil && t.Descriptor() == descriptor {
		return t
	}
	return dynamicpb.NewMessageType(descriptor)
}

type method struct {
	services *connect.Server
	spec     connect.Spec
	request  protoreflect.MessageType
}

func (m *method) serveUnary(_ any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
	witness := call.Attend(ctx, m.spec.Procedure)
	if interceptor == nil {
		return m.callUnary(ctx, witness, decode)
	}
	// A gRPC interceptor sees the request before the handler makes its own.
	request := m.request.New().Interface()
	if err := decode(request); err != nil {
		return nil, err
	}
	info := &grpc.UnaryServerInfo{Server: m.services, FullMethod: m.spec.Procedure}
	return interceptor(ctx, request, info, func(ctx context.Context, request any) (any, error) {
		return m.callUnary(ctx, witness, func(into any) error { return copyMessage(into, request) })
	})
}

func copyMessage(into, from any) error {
	dst, dstOK := into.(proto.Message)
	src, srcOK := from.(proto.Message)
	if !dstOK || !srcOK || dst.ProtoReflect().Descriptor() != src.ProtoReflect().Descriptor() {
		return status.Errorf(codes.Internal, "connectadapter: the handler wants a %T, and the request is a %T", into, from)
	}
	proto.Reset(dst)
	proto.Merge(dst, src)
	return nil
}

func (m *method) callUnary(ctx context.Context, witness *call.Witness, decode func(any) error) (any, error) {
	s := &unaryServerStream{serverCall: serverCall{ctx: ctx, witness: witness}, decode: decode}
	err := s.run(m, s)
	// These fail only when the call has ended, and then nobody is listening.
	_ = s.setHeader()
	_ = grpc.SetTrailer(ctx, responseMetadata(s.info.ResponseTrailer()))
	switch {
	case s.isDecodeError(err):
		return nil, s.decodeErr // It is not converted, so that each protocol can give it its own code.
	case connecthttp.IsNotModifiedError(err) && s.isGet():
		return nil, connectwire.NotModified.Err()
	case err != nil:
		return nil, toStatus(err)
	case s.reply == nil:
		return nil, status.Error(codes.Internal, "connectadapter: a unary handler sent no response")
	}
	return s.reply, nil
}

func (m *method) serveStream(_ any, stream grpc.ServerStream) error {
	ctx := stream.Context()
	s := &serverStream{serverCall: serverCall{ctx: ctx, witness: call.Attend(ctx, m.spec.Procedure)}, stream: stream}
	err := s.run(m, s)
	// These fail only when the call has ended, and then nobody is listening.
	_ = s.setHeader(stream.SetHeader)
	usual, unusual := partition(responseMetadata(s.info.ResponseTrailer()))
	_ = grpc.SetTrailer(ctx, unusual)
	stream.SetTrailer(usual)
	return toStatus(err)
}
