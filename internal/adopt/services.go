package adopt

import (
	"context"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"google.golang.org/grpc"
)

// A Service is a registration, as it was made.
type Service struct {
	Desc grpc.ServiceDesc
	Impl any
}

// surveyServices checks the type of the stock server's table of services, and
// reports whether it keeps unary methods among the streams.
func surveyServices(server *fields, table reflect.Type) (unaryAsStreams bool) {
	if table.Kind() != reflect.Map || table.Key().Kind() != reflect.String || table.Elem().Kind() != reflect.Pointer {
		server.mismatch("services", "is a "+table.String())
		return false
	}
	blank := server.open(reflect.New(table.Elem().Elem()))
	readService(blank)
	if server.err != nil {
		return false
	}
	// Services may still be registered, so a field that is unknown may yet be set.
	for field := range blank.value.Type().Fields() {
		if !blank.asked[field.Name] {
			blank.mismatch(field.Name, "is new")
		}
	}
	return !blank.has("methods")
}

func readService(f *fields) Service {
	service := Service{Impl: *at[any](f, "serviceImpl")}
	service.Desc.Metadata = *at[any](f, "mdata")
	for _, stream := range *at[map[string]*grpc.StreamDesc](f, "streams") {
		if method := unwrapUnary(stream); method != nil {
			service.Desc.Methods = append(service.Desc.Methods, *method)
		} else {
			service.Desc.Streams = append(service.Desc.Streams, *stream)
		}
	}
	if f.has("methods") {
		for _, method := range *at[map[string]*grpc.MethodDesc](f, "methods") {
			service.Desc.Methods = append(service.Desc.Methods, *method)
		}
	}
	return service
}

// Services returns what is registered. Registering more is then fatal, as it is
// after the stock server's Serve.
func (s *Server) Services() []Service {
	s.mu.Lock()
	defer s.mu.Unlock()
	*s.serve = true
	var services []Service
	for name, info := range s.services.Seq2() {
		service := readService(open(info))
		service.Desc.ServiceName = name.String()
		services = append(services, service)
	}
	return services
}

// StreamInterceptor returns the stock server's, or nil. A grpc-go that keeps
// unary methods among the streams does not apply it to a stream with one message
// each way, which may be such a method, and has then met the unary interceptors.
func (s *Server) StreamInterceptor() grpc.StreamServerInterceptor {
	intercept := s.Options.Stream
	if intercept == nil || !s.unaryAsStreams {
		return intercept
	}
	return func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		if !info.IsClientStream && !info.IsServerStream {
			return handler(service, stream)
		}
		return intercept(service, stream, info, handler)
	}
}

// TakesUnaryInterceptors reports whether Services gives unary methods as such.
// Otherwise it gives streams that run the stock server's unary interceptors and
// no others.
func (s *Server) TakesUnaryInterceptors() bool {
	return !s.unaryAsStreams || methodWord() > 0
}

// From version 1.84, grpc-go keeps a unary method only inside a closure that
// captures the method and the server. A closure is its code's address followed by
// what it captures, a word for each pointer.

// unwrapUnary returns the unary method that a stream stands for, or nil.
func unwrapUnary(stream *grpc.StreamDesc) *grpc.MethodDesc {
	if !wrapsUnary(stream) || methodWord() == 0 {
		return nil
	}
	return (*grpc.MethodDesc)(closureWord(stream.Handler, methodWord()))
}

func wrapsUnary(stream *grpc.StreamDesc) bool {
	if stream.ClientStreams || stream.ServerStreams {
		return false
	}
	code := runtime.FuncForPC(reflect.ValueOf(stream.Handler).Pointer())
	// The name gains its callers' as a prefix where the compiler has inlined it.
	return strings.HasSuffix(strings.TrimRight(code.Name(), "0123456789"), "(*Server).wrapUnaryHandler.func")
}

func closureWord(handler grpc.StreamHandler, word int) unsafe.Pointer {
	closure := *(*unsafe.Pointer)(unsafe.Pointer(&handler))
	return *(*unsafe.Pointer)(unsafe.Add(closure, uintptr(word)*unsafe.Sizeof(closure)))
}

// methodWord returns which word of such a closure is the method, or zero. It
// learns that from a server of its own, whose pointers it can recognise.
var methodWord = sync.OnceValue(func() int {
	desc := &grpc.ServiceDesc{ServiceName: "probe", Methods: []grpc.MethodDesc{{
		MethodName: "Unary",
		Handler: func(any, context.Context, func(any) error, grpc.UnaryServerInterceptor) (any, error) {
			return nil, context.Canceled
		},
	}}}
	stock := grpc.NewServer()
	defer stock.Stop()
	stock.RegisterService(desc, nil)

	info := open(reflect.ValueOf(stock)).field("services").MapIndex(reflect.ValueOf(desc.ServiceName))
	stream := (*at[map[string]*grpc.StreamDesc](open(info), "streams"))["Unary"]
	if stream == nil || !wrapsUnary(stream) {
		return 0
	}
	for word := 1; word <= 2; word++ {
		switch closureWord(stream.Handler, word) {
		case unsafe.Pointer(&desc.Methods[0]):
			return word
		case unsafe.Pointer(stock):
		default:
			return 0
		}
	}
	return 0
})
