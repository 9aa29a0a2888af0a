package godwitdiff

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/grpc-ecosystem/grpc-gateway/v2/examples/godwitdiff/library"
	"github.com/grpc-ecosystem/grpc-gateway/v2/examples/internal/proto/examplepb"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/rest"
)

func TestMain(m *testing.M) {
	// The gateway logs each request that it refuses.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
	m.Run()
}

// A service is a schema, and the gateway's generated code for it.
type service struct {
	name     string
	register func(context.Context, *runtime.ServeMux, *grpc.ClientConn) error
	config   string // a file of rules among the gateway's examples
}

var (
	everything = example(examplepb.ABitOfEverythingService_ServiceDesc, examplepb.RegisterABitOfEverythingServiceHandler)
	echo       = example(examplepb.EchoService_ServiceDesc, examplepb.RegisterEchoServiceHandler)
	streams    = example(examplepb.StreamService_ServiceDesc, examplepb.RegisterStreamServiceHandler)
	books      = service{name: "google.example.library.v1.LibraryService", register: library.RegisterLibraryServiceHandler}

	services = []service{
		everything, echo, streams, books,
		example(examplepb.SnakeEnumService_ServiceDesc, examplepb.RegisterSnakeEnumServiceHandler),
		example(examplepb.EnumWithSingleValueService_ServiceDesc, examplepb.RegisterEnumWithSingleValueServiceHandler),
		example(examplepb.ExcessBodyService_ServiceDesc, examplepb.RegisterExcessBodyServiceHandler),
		example(examplepb.FlowCombination_ServiceDesc, examplepb.RegisterFlowCombinationHandler),
		example(examplepb.NonStandardService_ServiceDesc, examplepb.RegisterNonStandardServiceHandler),
		example(examplepb.OpaqueEcommerceService_ServiceDesc, examplepb.RegisterOpaqueEcommerceServiceHandler),
		example(examplepb.Proto3FieldSemanticsService_ServiceDesc, examplepb.RegisterProto3FieldSemanticsServiceHandler),
		example(examplepb.ResponseBodyService_ServiceDesc, examplepb.RegisterResponseBodyServiceHandler),
		example(examplepb.WrappersService_ServiceDesc, examplepb.RegisterWrappersServiceHandler),
	}
	unannotated = service{
		examplepb.UnannotatedEchoService_ServiceDesc.ServiceName, examplepb.RegisterUnannotatedEchoServiceHandler, "unannotated_echo_service.yaml",
	}
)

func example(desc grpc.ServiceDesc, register func(context.Context, *runtime.ServeMux, *grpc.ClientConn) error) service {
	return service{name: desc.ServiceName, register: register}
}

func (s service) descriptor(t *testing.T) protoreflect.ServiceDescriptor {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(s.name))
	must(t, err)
	return found.(protoreflect.ServiceDescriptor)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A script says what a handler does, once it has read its requests.
type script struct {
	seed            uint64 // of its replies
	replies         int    // of a method that streams them
	header, trailer metadata.MD
	err             error
}

// A visit is what a handler saw.
type visit struct {
	Method      string
	Requests    []proto.Message
	Metadata    metadata.MD
	HasDeadline bool
}

// A stack is one server whose every method follows the current script.
type stack struct {
	host string

	mu     sync.Mutex // guards the fields below
	script script
	visit  *visit
}

func (s *stack) register(server grpc.ServiceRegistrar, service protoreflect.ServiceDescriptor) {
	desc := &grpc.ServiceDesc{ServiceName: string(service.FullName())}
	for i := range service.Methods().Len() {
		method := service.Methods().Get(i)
		if method.IsStreamingClient() || method.IsStreamingServer() {
			desc.Streams = append(desc.Streams, grpc.StreamDesc{
				StreamName: string(method.Name()), ClientStreams: method.IsStreamingClient(), ServerStreams: method.IsStreamingServer(),
				Handler: func(_ any, stream grpc.ServerStream) error {
					return s.handle(stream.Context(), method, stream.RecvMsg, stream.SendMsg)
				},
			})
			continue
		}
		handler := func(_ any, ctx context.Context, recv func(any) error, _ grpc.UnaryServerInterceptor) (reply any, err error) { //nolint:revive // gRPC's own order
			err = s.handle(ctx, method, recv, func(m any) error {
				reply = m
				return nil
			})
			return reply, err
		}
		desc.Methods = append(desc.Methods, grpc.MethodDesc{MethodName: string(method.Name()), Handler: handler})
	}
	server.RegisterService(desc, nil)
}

func (s *stack) handle(ctx context.Context, method protoreflect.MethodDescriptor, recv, send func(any) error) error {
	v := &visit{Method: string(method.Name())}
	v.Metadata, _ = metadata.FromIncomingContext(ctx)
	_, v.HasDeadline = ctx.Deadline()
	// These describe the gateway's own call of the backend, or the server's port.
	for _, key := range []string{":authority", "content-type", "user-agent", "grpc-accept-encoding"} {
		delete(v.Metadata, key)
	}
	for more := true; more; more = method.IsStreamingClient() {
		request := newMessage(method.Input()).Interface()
		err := recv(request)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		v.Requests = append(v.Requests, request)
	}
	s.mu.Lock()
	s.visit = v
	plan := s.script
	s.mu.Unlock()

	if err := errors.Join(grpc.SetHeader(ctx, plan.header), grpc.SetTrailer(ctx, plan.trailer)); err != nil {
		return err
	}
	replies := plan.replies
	if !method.IsStreamingServer() && plan.err == nil {
		replies = 1
	}
	for i := range replies {
		if err := send(newDice(plan.seed+uint64(i)).message(method.Output(), 0).Interface()); err != nil {
			return err
		}
	}
	return plan.err
}

func listen(t *testing.T) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

func startGateway(t *testing.T, service service, options ...runtime.ServeMuxOption) *stack {
	s, backend, listener := new(stack), grpc.NewServer(), listen(t)
	s.register(backend, service.descriptor(t))
	go func() { _ = backend.Serve(listener) }() // A server that does not start fails its requests.
	t.Cleanup(backend.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	mux := runtime.NewServeMux(options...)
	must(t, service.register(t.Context(), mux, conn))
	front := httptest.NewServer(mux)
	t.Cleanup(front.Close)
	s.host = front.Listener.Addr().String()
	return s
}

const documentPath = "/openapi.json"

func startGodwit(t *testing.T, service service, options []rest.Option, more ...godwit.ServerOption) *stack {
	options = append(options, rest.OpenAPI(documentPath, "", ""))
	if service.config != "" {
		directory, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}",
			"github.com/grpc-ecosystem/grpc-gateway/v2/examples/internal/proto/examplepb").Output()
		must(t, err)
		config, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(directory)), service.config))
		must(t, err)
		options = append(options, rest.ServiceConfig(config))
	}
	server, listener := godwit.NewServer(append(more, rest.ServerOption(options...))...), listen(t)
	s := &stack{host: listener.Addr().String()}
	s.register(server, service.descriptor(t))
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	t.Cleanup(func() {
		server.Stop()
		must(t, <-served)
	})
	return s
}

// A request is what a client sends, and what its handler is to do.
type request struct {
	line    string // such as "GET /path?query"
	body    string
	headers []string // each "Name: value"
	script  script
}

// An outcome is what the client and the handler saw.
type outcome struct {
	Status          int
	Header, Trailer http.Header
	Body            string
	Visit           *visit
}

func (r request) build(ctx context.Context, host string) (*http.Request, error) {
	method, target, _ := strings.Cut(r.line, " ")
	built, err := http.NewRequestWithContext(ctx, method, "http://"+host, strings.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	path, query, _ := strings.Cut(target, "?")
	built.URL, built.Host = &url.URL{Scheme: "http", Host: host, Opaque: path, RawQuery: query}, "api.test"
	for _, header := range r.headers {
		name, value, _ := strings.Cut(header, ": ")
		built.Header.Add(name, value)
	}
	return built, nil
}

func (s *stack) play(t *testing.T, r request) outcome {
	t.Helper()
	s.mu.Lock()
	s.script, s.visit = r.script, nil
	s.mu.Unlock()
	built, err := r.build(t.Context(), s.host)
	must(t, err)
	response, err := http.DefaultClient.Do(built)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	s.mu.Lock()
	defer s.mu.Unlock()
	return outcome{response.StatusCode, response.Header, response.Trailer, string(body), s.visit}
}
