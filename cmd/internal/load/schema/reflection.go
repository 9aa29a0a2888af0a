package schema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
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

// ErrNoReflection is a server that does not offer reflection.
var ErrNoReflection = errors.New("the server has no reflection; give its schema with --proto or --protoset")

// reflector fetches descriptors. Its Schema's lock guards layer and asked.
type reflector struct {
	ctx      context.Context // resolver interfaces have no context to pass
	conn     grpc.ClientConnInterface
	timeout  time.Duration
	method   string
	services []string

	local []*layer // the user's files, for the types that the server lacks
	layer *layer
	asked map[string]error // so that a type the server lacks is not asked for with every reply
}

// FromReflection asks the server for its services, and returns them beneath
// those of files, which may be nil. Descriptors are fetched over conn when
// first needed, for as long as ctx lasts; each exchange may take timeout, or
// any time if that is 0.
func FromReflection(ctx context.Context, conn grpc.ClientConnInterface, files *Schema, timeout time.Duration) (*Schema, error) {
	r := &reflector{ctx: ctx, conn: conn, timeout: timeout, layer: new(layer), asked: map[string]error{}}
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
		return nil, ErrNoReflection
	case codes.Unauthenticated, codes.PermissionDenied:
		return nil, fmt.Errorf("reflection was refused; pass credentials with -H or --reflect-metadata: %w", err)
	default:
		return nil, fmt.Errorf("reflection failed: %w", err)
	}
	for _, service := range reply.GetListServicesResponse().GetService() {
		r.services = append(r.services, service.GetName())
	}
	s := &Schema{origin: "the server", remote: r, layers: []*layer{r.layer}}
	if files != nil {
		r.local = files.layers
		s.origin, s.warnings, s.layers = files.origin+" + the server", files.warnings, slices.Concat(files.layers, s.layers)
	}
	return s, nil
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

func bySymbol(name protoreflect.FullName) *reflectionpb.ServerReflectionRequest {
	return &reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: string(name)},
	}
}

func (r *reflector) loadSymbolLocked(name protoreflect.FullName) error {
	return r.loadLocked(string(name), bySymbol(name))
}

func (r *reflector) loadExtensionLocked(key extensionKey) error {
	return r.loadLocked(fmt.Sprint(key), &reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingExtension{
			FileContainingExtension: &reflectionpb.ExtensionRequest{ContainingType: string(key.message), ExtensionNumber: int32(key.number)},
		},
	})
}

// extensionNumbers returns none if the server cannot say, as many cannot.
func (r *reflector) extensionNumbers(message protoreflect.FullName) (numbers []protoreflect.FieldNumber) {
	reply, _ := r.ask(&reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_AllExtensionNumbersOfType{AllExtensionNumbersOfType: string(message)},
	})
	for _, number := range reply.GetAllExtensionNumbersResponse().GetExtensionNumber() {
		numbers = append(numbers, protoreflect.FieldNumber(number))
	}
	return numbers
}

// loadLocked links the file that a request asks for, and what that needs. It is
// no error that the server has no such file.
func (r *reflector) loadLocked(subject string, request *reflectionpb.ServerReflectionRequest) error {
	if err, asked := r.asked[subject]; asked {
		return err
	}
	if len(r.asked) >= maxReflectedFiles {
		return fmt.Errorf("more than %d symbols", maxReflectedFiles)
	}
	d := download{reflector: r, paths: map[string]bool{}, symbols: map[protoreflect.FullName]bool{}}
	err := d.fetch(request)
	if status.Code(err) == codes.NotFound {
		err = nil
	}
	if err == nil {
		err = d.complete()
	}
	if err == nil {
		err = r.layer.linkReflected(d.files)
	}
	r.asked[subject] = err
	return err
}

// download is the files that one request leads to.
type download struct {
	*reflector
	files []*descriptorpb.FileDescriptorProto
	// These two hold what has arrived or has been asked for.
	paths   map[string]bool
	symbols map[protoreflect.FullName]bool
}

func (d *download) fetch(request *reflectionpb.ServerReflectionRequest) error {
	reply, err := d.ask(request)
	for _, raw := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := new(descriptorpb.FileDescriptorProto)
		if err := proto.Unmarshal(raw, file); err != nil {
			return err
		}
		if len(d.files) >= maxReflectedFiles {
			return fmt.Errorf("more than %d files", maxReflectedFiles)
		}
		d.keep(file)
	}
	return err
}

func (d *download) keep(file *descriptorpb.FileDescriptorProto) {
	if slices.ContainsFunc(d.files, func(f *descriptorpb.FileDescriptorProto) bool { return f.GetName() == file.GetName() }) {
		return
	}
	d.files = append(d.files, file)
	d.paths[file.GetName()] = true
	for _, name := range symbolsOf(file).defined {
		d.symbols[name] = true
	}
}

// complete fetches the imports of every file by path, and then by name each type
// that those did not bring, since a server may know a file under another path.
func (d *download) complete() error {
	for imported, resolved := 0, 0; resolved < len(d.files); {
		var err error
		if imported < len(d.files) {
			err = d.fetchImports(d.files[imported])
			imported++
		} else {
			err = d.fetchTypes(d.files[resolved])
			resolved++
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *download) fetchImports(file *descriptorpb.FileDescriptorProto) error {
	for _, path := range file.GetDependency() {
		if _, err := d.layer.files.FindFileByPath(path); err == nil || d.paths[path] {
			continue
		}
		d.paths[path] = true
		err := d.fetch(&reflectionpb.ServerReflectionRequest{
			MessageRequest: &reflectionpb.ServerReflectionRequest_FileByFilename{FileByFilename: path},
		})
		if isFatal(err) {
			return err
		}
	}
	return nil
}

func (d *download) fetchTypes(file *descriptorpb.FileDescriptorProto) error {
	for _, name := range symbolsOf(file).used {
		if _, err := d.layer.files.FindDescriptorByName(name); err == nil || d.symbols[name] {
			continue
		}
		d.symbols[name] = true
		err := d.fetch(bySymbol(name))
		if isFatal(err) {
			return err
		}
		if err != nil {
			d.borrow(name)
		}
	}
	return nil
}

// borrow takes a type from the user's files, if they have it.
func (d *download) borrow(name protoreflect.FullName) {
	for _, l := range d.local {
		if found, err := l.files.FindDescriptorByName(name); err == nil {
			for _, file := range FilesOf(found) {
				d.keep(protodesc.ToFileDescriptorProto(file))
			}
			return
		}
	}
}

// isFatal tells a broken exchange from the many codes with which servers say
// that they lack a file.
func isFatal(err error) bool {
	s, fromServer := status.FromError(err)
	return !fromServer || slices.Contains([]codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Unavailable}, s.Code())
}
