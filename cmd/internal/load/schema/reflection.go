package schema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// The two versions of reflection differ only in name, so one set of message
// types serves both.
const (
	reflectionV1      = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
	reflectionV1Alpha = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
)

// maxReflectedFiles stops a server that invents imports without end.
const maxReflectedFiles = 10_000

type reflector struct {
	ctx      context.Context // resolver interfaces have no context to pass
	conn     grpc.ClientConnInterface
	timeout  time.Duration
	method   string
	services []string
}

// FromReflection asks the server for its services. Descriptors are fetched
// over conn when first needed, for as long as ctx lasts; each exchange may
// take timeout, or any time if that is 0.
func FromReflection(ctx context.Context, conn grpc.ClientConnInterface, md map[string]string, timeout time.Duration) (*Schema, error) {
	r := &reflector{ctx: metadata.NewOutgoingContext(ctx, metadata.New(md)), conn: conn, timeout: timeout}
	var reply *reflectionpb.ServerReflectionResponse
	var err error
	for _, r.method = range []string{reflectionV1, reflectionV1Alpha} {
		reply, err = r.ask(&reflectionpb.ServerReflectionRequest{
			MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{ListServices: "*"},
		})
		if status.Code(err) != codes.Unimplemented {
			break
		}
	}
	switch status.Code(err) {
	case codes.OK:
	case codes.Unimplemented:
		return nil, errors.New("the server has no reflection; give its schema with --proto or --protoset")
	case codes.Unauthenticated, codes.PermissionDenied:
		return nil, fmt.Errorf("reflection was refused; pass credentials with --reflect-metadata: %w", err)
	default:
		return nil, fmt.Errorf("reflection failed: %w", err)
	}
	for _, service := range reply.GetListServicesResponse().GetService() {
		r.services = append(r.services, service.GetName())
	}
	return &Schema{origin: "the server", remote: r}, nil
}

func (r *reflector) ask(request *reflectionpb.ServerReflectionRequest) (*reflectionpb.ServerReflectionResponse, error) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	if r.timeout > 0 {
		ctx, cancel = context.WithTimeout(ctx, r.timeout)
		defer cancel()
	}
	stream, err := r.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, r.method)
	if err != nil {
		return nil, err
	}
	// After io.EOF the status is RecvMsg's to report.
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := stream.CloseSend(); err != nil {
		return nil, err
	}
	reply := new(reflectionpb.ServerReflectionResponse)
	if err := stream.RecvMsg(reply); err != nil {
		return nil, err
	}
	if fault := reply.GetErrorResponse(); fault != nil {
		return nil, status.Error(codes.Code(fault.GetErrorCode()), fault.GetErrorMessage())
	}
	return reply, nil
}

// filesFor returns the file that defines symbol, and the imports the server has.
func (r *reflector) filesFor(symbol protoreflect.FullName) ([]*descriptorpb.FileDescriptorProto, error) {
	var files []*descriptorpb.FileDescriptorProto
	known := map[string]bool{}
	fetch := func(request *reflectionpb.ServerReflectionRequest) error {
		reply, err := r.ask(request)
		for _, raw := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
			file := new(descriptorpb.FileDescriptorProto)
			if err := proto.Unmarshal(raw, file); err != nil {
				return err
			}
			files, known[file.GetName()] = append(files, file), true
		}
		if len(files) > maxReflectedFiles {
			return fmt.Errorf("more than %d files", maxReflectedFiles)
		}
		return err
	}
	err := fetch(&reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: string(symbol)},
	})
	if status.Code(err) == codes.NotFound {
		return nil, protoregistry.NotFound
	}
	for i := 0; err == nil && i < len(files); i++ {
		for _, path := range files[i].GetDependency() {
			if known[path] || err != nil {
				continue
			}
			known[path] = true
			err = fetch(&reflectionpb.ServerReflectionRequest{
				MessageRequest: &reflectionpb.ServerReflectionRequest_FileByFilename{FileByFilename: path},
			})
			if status.Code(err) == codes.NotFound {
				err = nil
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reflection of %s failed: %w", symbol, err)
	}
	return files, nil
}
