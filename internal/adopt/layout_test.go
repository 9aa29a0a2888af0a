package adopt

import (
	"context"
	"errors"
	"net"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

func newStockClient(t *testing.T) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///unused", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// A new field is safe while it is unset, but somebody must decide what to do with it.
func TestEveryOptionFieldIsClassified(t *testing.T) {
	server := grpc.NewServer()
	defer server.Stop()
	_, ofServer := surveyServer(server)
	_, ofClient := surveyClient(newStockClient(t))
	for _, found := range []*survey{ofServer, ofClient} {
		if found.err != nil || len(found.unknown) > 0 {
			t.Errorf("grpc-go %s has the unknown fields %q; the error is %v", grpc.Version, found.unknown, found.err)
		}
	}
}

func TestEveryOtherAssumptionHolds(t *testing.T) {
	if err := checkStops(); err != nil {
		t.Error(err)
	}
	if _, err := NewFacade(newStockClient(t)); err != nil {
		t.Error(err)
	}
	if NewCompressionStream("gzip") == nil {
		t.Error("the layout of a server's stream is unknown")
	}
	s := Stock()
	if s.Invoke == nil || s.NewStream == nil || s.Resolver == nil || s.Balancer == nil || s.SubConn == nil || s.attempt == nil {
		t.Errorf("a specimen is missing: %+v", *s)
	}
}

func readHealthServer(t *testing.T) (*Server, grpc.ServiceDesc) {
	t.Helper()
	stock := grpc.NewServer()
	t.Cleanup(stock.Stop)
	healthpb.RegisterHealthServer(stock, health.NewServer())
	s, err := ReadServer(stock)
	if err != nil {
		t.Fatal(err)
	}
	return s, s.Services()[0].Desc
}

func TestUnaryMethodsAreFoundAsSuch(t *testing.T) {
	s, got := readHealthServer(t)
	want := healthpb.Health_ServiceDesc
	if !s.TakesUnaryInterceptors() || len(got.Methods) != len(want.Methods) || len(got.Streams) != len(want.Streams) {
		t.Errorf("got %+v", got)
	}
}

func TestUnaryMethodsStayStreamsIfTheirClosureIsUnknown(t *testing.T) {
	known := methodWord
	defer func() { methodWord = known }()
	methodWord = func() int { return 0 }

	s, got := readHealthServer(t)
	want := healthpb.Health_ServiceDesc
	if s.TakesUnaryInterceptors() == s.unaryAsStreams || len(got.Methods)+len(got.Streams) != len(want.Methods)+len(want.Streams) {
		t.Errorf("got %+v", got)
	}
	if s.unaryAsStreams && len(got.Methods) > 0 {
		t.Errorf("methods were read from closures of an unknown layout: %+v", got.Methods)
	}
}

// altered returns a struct with the fields of original, as change leaves them. A
// field that keeps its name and type keeps its value.
func altered(original *fields, change func([]reflect.StructField) []reflect.StructField) *fields {
	var list []reflect.StructField
	for field := range original.value.Type().Fields() {
		list = append(list, field)
	}
	copied := open(reflect.New(reflect.StructOf(change(list))))
	for field := range copied.value.Type().Fields() {
		if original.has(field.Name) && original.field(field.Name).Type() == field.Type {
			copied.field(field.Name).Set(original.field(field.Name))
		}
	}
	clear(copied.asked)
	return copied
}

func TestOptionsOfAnotherLayout(t *testing.T) {
	server := grpc.NewServer()
	defer server.Stop()
	for name, c := range map[string]struct {
		options *fields
		read    func(*fields)
	}{
		"server": {open(reflect.ValueOf(server)).inner("opts"), func(f *fields) { readServerOptions(f) }},
		"client": {open(reflect.ValueOf(newStockClient(t))).inner("dopts"), new(DialOptions).read},
	} {
		t.Run(name, func(t *testing.T) {
			const guard = "futureGuard"
			added := func(list []reflect.StructField) []reflect.StructField {
				return append(list, reflect.StructField{Name: guard, PkgPath: grpcPackage, Type: reflect.TypeFor[func()]()})
			}
			unset := altered(c.options, added)
			c.read(unset)
			if unset.err != nil || len(unset.unknown) != 1 {
				t.Errorf("a new field that is unset gave %v and %q", unset.err, unset.unknown)
			}

			set := altered(c.options, added)
			*at[func()](set, guard) = func() {}
			clear(set.asked)
			c.read(set)
			if set.err == nil || !strings.Contains(set.err.Error(), "the option that sets") {
				t.Errorf("a new field that is set gave %v", set.err)
			}

			// The interceptor is among the fields of both, and is only ever read.
			for how, change := range map[string]func(*reflect.StructField){
				"renamed": func(field *reflect.StructField) { field.Name = "renamed" },
				"retyped": func(field *reflect.StructField) { field.Type = reflect.TypeFor[[]string]() },
			} {
				changed := altered(c.options, func(list []reflect.StructField) []reflect.StructField {
					field, _ := c.options.value.Type().FieldByName("unaryInt")
					change(&list[field.Index[0]])
					return list
				})
				c.read(changed)
				if !errors.Is(changed.err, ErrLayout) {
					t.Errorf("a %s field gave %v", how, changed.err)
				}
			}
		})
	}
}

func TestNothingPanicsOnAStructWithNoKnownField(t *testing.T) {
	for _, read := range []func(*fields){
		func(f *fields) { readServerOptions(f) },
		func(f *fields) { readService(f) },
		func(f *fields) { serverTally(f.inner("channelz")) },
		func(f *fields) { watchBackoff(f) },
		new(DialOptions).read,
	} {
		f := open(reflect.ValueOf(new(struct{ other int })))
		read(f)
		if !errors.Is(f.err, ErrLayout) {
			t.Errorf("got %v", f.err)
		}
	}
}

func TestOnlyTheKnownTransportInterfaceIsTaken(t *testing.T) {
	type grown interface {
		transport
		Pause()
	}
	type changed interface {
		Close(error)
		Drain(context.Context)
		HandleStreams()
		Peer() net.Addr
	}
	for table, want := range map[reflect.Type]bool{
		reflect.TypeFor[map[string]map[transport]bool](): true,
		reflect.TypeFor[map[string]map[grown]bool]():     false,
		reflect.TypeFor[map[string]map[changed]bool]():   false,
		reflect.TypeFor[map[string]map[*tether]bool]():   false,
		reflect.TypeFor[map[transport]bool]():            false,
		reflect.TypeFor[[]transport]():                   false,
	} {
		if holdsTransports(table) != want {
			t.Errorf("%v: got %v", table, !want)
		}
	}
}

func TestAStopThatIgnoresTheEngineIsNoticed(t *testing.T) {
	var stock *grpc.Server
	if got := tryStop(func(s *grpc.Server) { stock = s }); got != "nothing" {
		t.Errorf("got %q", got)
	}
	stock.Stop()
}
