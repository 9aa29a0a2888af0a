package adopt

import (
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
)

// grpc.SetSendCompressor and grpc.ClientSupportedCompressors ask a context for its
// stream as grpc.SetHeader does, but insist on grpc-go's own type. They use three
// of its fields and nothing else, so they alone are given a blank one.

const (
	setCompressor   = grpcPackage + ".SetSendCompressor"
	listCompressors = grpcPackage + ".ClientSupportedCompressors"
)

// mayAsk spares most programs a look at the stack, which adds a tenth to a small
// call that sets a header (BenchmarkAskedForCompression).
var mayAsk = sync.OnceValue(func() bool { return mayLink(setCompressor, listCompressors) })

// The frames between those functions and the context that answers are few, since a
// run of the standard library's contexts takes two. Reading each has a cost, so the
// nearest are tried first.
const (
	usualLookupDepth = 5
	maxLookupDepth   = 128
)

// A callSite says whether an address of return is in a function that matters here.
type callSite uint8

const (
	elsewhere callSite = iota
	inLookup
	inCompression
)

// callSites holds a callSite for each address seen, of which a program has few.
var callSites sync.Map

func classify(pc uintptr) callSite {
	if known, ok := callSites.Load(pc); ok {
		site, _ := known.(callSite)
		return site
	}
	site := elsewhere
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	switch frame.Function {
	case grpcPackage + ".ServerTransportStreamFromContext":
		site = inLookup
	case setCompressor, listCompressors:
		site = inCompression
	}
	callSites.Store(pc, site)
	return site
}

// AskedForCompression reports whether one of those two functions is what asks the
// caller, a context's Value method, for its stream.
func AskedForCompression() bool {
	if !mayAsk() {
		return false
	}
	const skipped = 3 // They are runtime.Callers, this function and Value.
	var near [usualLookupDepth]uintptr
	asker, found := findAsker(near[:runtime.Callers(skipped, near[:])])
	if !found {
		var all [maxLookupDepth]uintptr
		asker, _ = findAsker(all[:runtime.Callers(skipped, all[:])])
	}
	return asker == inCompression
}

// findAsker returns the caller of grpc-go's lookup, if both are among the frames.
func findAsker(frames []uintptr) (asker callSite, found bool) {
	for i := range len(frames) - 1 {
		if classify(frames[i]) == inLookup {
			return classify(frames[i+1]), true
		}
	}
	return elsewhere, false
}

// A CompressionStream is the blank stream of one call.
type CompressionStream struct {
	stream     compressionChooser
	headerSent *atomic.Bool
}

type compressionChooser interface {
	grpc.ServerTransportStream
	SendCompress() string
}

// NewCompressionStream returns a stream whose client accepts the listed
// compressors. It returns nil if the layout is unknown, and the two functions then fail.
func NewCompressionStream(accepted string) *CompressionStream {
	t := streamType()
	if t == nil {
		return nil
	}
	blank := reflect.New(t)
	f := open(blank)
	*at[string](f, "clientAdvertisedCompressors") = accepted
	headerSent := at[atomic.Bool](f, "headerSent")
	stream, ok := reflect.TypeAssert[compressionChooser](blank)
	if !ok || f.err != nil {
		return nil
	}
	return &CompressionStream{stream, headerSent}
}

// Stream returns the value for the context to give.
func (s *CompressionStream) Stream() grpc.ServerTransportStream { return s.stream }

// Chosen returns the name that grpc.SetSendCompressor was last given, or "".
func (s *CompressionStream) Chosen() string { return s.stream.SendCompress() }

// Fix makes grpc.SetSendCompressor fail from now on, since the header has gone.
func (s *CompressionStream) Fix() { s.headerSent.Store(true) }

// streamType finds grpc-go's stream in the signature of its transports' HandleStreams.
var streamType = sync.OnceValue(func() reflect.Type {
	conns, ok := reflect.TypeFor[grpc.Server]().FieldByName("conns")
	if !ok || !holdsTransports(conns.Type) {
		return nil
	}
	method, _ := conns.Type.Elem().Key().MethodByName("HandleStreams")
	for handle := range method.Type.Ins() {
		if handle.Kind() == reflect.Func && handle.NumIn() == 1 && handle.In(0).Kind() == reflect.Pointer {
			return handle.In(0).Elem()
		}
	}
	return nil
})
