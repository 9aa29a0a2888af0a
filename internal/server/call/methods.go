package call

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
)

// A method has a unary or a stream handler.
type method struct {
	kind    protocol.Kind
	service any
	unary   grpc.MethodHandler
	stream  grpc.StreamHandler
}

// A methodTable holds methods by their full names. It implements protocol.Methods.
type methodTable map[string]*method

func (t methodTable) Lookup(name string) (protocol.Kind, bool) {
	m, ok := t[name]
	if !ok {
		return protocol.Kind{}, false
	}
	return m.kind, true
}

// Register adds a service. It must not run beside any other method of s.
func (s *Server) Register(desc *grpc.ServiceDesc, service any) error {
	if service != nil && desc.HandlerType != nil {
		if want := reflect.TypeOf(desc.HandlerType).Elem(); !reflect.TypeOf(service).Implements(want) {
			return fmt.Errorf("the handler of type %T does not satisfy %v", service, want)
		}
	}
	if _, taken := s.services[desc.ServiceName]; taken {
		return fmt.Errorf("service %q is already registered", desc.ServiceName)
	}
	info := grpc.ServiceInfo{Metadata: desc.Metadata}
	prefix := "/" + desc.ServiceName + "/"
	for _, d := range desc.Methods {
		s.methods[prefix+d.MethodName] = &method{service: service, unary: d.Handler}
		info.Methods = append(info.Methods, grpc.MethodInfo{Name: d.MethodName})
	}
	for _, d := range desc.Streams {
		kind := protocol.Kind{ClientStreams: d.ClientStreams, ServerStreams: d.ServerStreams}
		s.methods[prefix+d.StreamName] = &method{kind: kind, service: service, stream: d.Handler}
		info.Methods = append(info.Methods, grpc.MethodInfo{Name: d.StreamName, IsClientStream: d.ClientStreams, IsServerStream: d.ServerStreams})
	}
	s.services[desc.ServiceName] = info
	return nil
}

// Services returns a copy of what is registered.
func (s *Server) Services() map[string]grpc.ServiceInfo {
	services := maps.Clone(s.services)
	for name, info := range services {
		info.Methods = slices.Clone(info.Methods)
		services[name] = info
	}
	return services
}

// Start tells a protocol what has been registered.
func (s *Server) Start(p protocol.Routed) error {
	return p.Start(slices.Collect(maps.Keys(s.services)), s.methods)
}

// splitMethod splits "/package.Service/Method".
func splitMethod(name string) (service, method string, ok bool) {
	slash := strings.LastIndexByte(name, '/')
	if slash <= 0 || name[0] != '/' {
		return "", "", false
	}
	return name[1:slash], name[slash+1:], true
}

func (s *Server) unimplemented(name string) *status.Status {
	service, method, _ := splitMethod(name)
	if _, known := s.services[service]; known {
		return status.Newf(codes.Unimplemented, "unknown method %v for service %v", method, service)
	}
	return status.Newf(codes.Unimplemented, "unknown service %v", service)
}
