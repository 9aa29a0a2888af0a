package client

import (
	"reflect"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/codec"
)

// settings are the call options of one call.
type settings struct {
	waitForReady     bool
	staticMethod     bool
	maxSend, maxRecv int // unset is negative
	retryBuffer      int
	authority        string
	credentials      credentials.PerRPCCredentials
	subtype          string
	codec            codec.Codec
	unnamedCodec     bool // the codec does not give the content subtype
	batch            bool // replies are decoded into slabs
	compression      string
	acceptable       []string // the compressors that replies may use; nil for all
	witness          *Witness // set only for an adapter's calls
	// results are the options that are filled in or called when the call ends.
	results []grpc.CallOption
}

// apply applies every option, and returns the error of the first bad one.
func (s *settings) apply(opts []grpc.CallOption) (first error) {
	for _, opt := range opts {
		if err := s.applyOne(opt); first == nil {
			first = err
		}
	}
	return first
}

func (s *settings) applyOne(opt grpc.CallOption) error {
	switch o := opt.(type) {
	case grpc.EmptyCallOption:
	case grpc.StaticMethodCallOption:
		s.staticMethod = true
	case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption:
		s.results = append(s.results, opt)
	case grpc.FailFastCallOption:
		s.waitForReady = !o.FailFast
	case grpc.MaxRecvMsgSizeCallOption:
		s.maxRecv = max(o.MaxRecvMsgSize, 0)
	case grpc.MaxSendMsgSizeCallOption:
		s.maxSend = max(o.MaxSendMsgSize, 0)
	case grpc.MaxRetryRPCBufferSizeCallOption:
		s.retryBuffer = o.MaxRetryRPCBufferSize
	case grpc.AuthorityOverrideCallOption:
		s.authority = o.Authority
	case grpc.PerRPCCredsCallOption:
		s.credentials = o.Creds
	case grpc.CompressorCallOption:
		s.compression = o.CompressorType
	case grpc.ContentSubtypeCallOption:
		s.subtype = o.ContentSubtype
	case grpc.ForceCodecCallOption:
		s.codec, s.unnamedCodec = codec.FromV1(o.Codec), false
	case *Witness:
		s.witness = o
	case BatchAllocation:
		s.batch = true
	case grpc.ForceCodecV2CallOption:
		s.codec, s.unnamedCodec = codec.FromV2(o.CodecV2), false
	case grpc.CustomCodecCallOption:
		s.codec, s.unnamedCodec = codec.FromV1(oldCodec{o.Codec}), true
	default:
		if known, err := s.applyForeign(reflect.ValueOf(opt)); known {
			return err
		}
		return status.Errorf(codes.Internal, "godwit: call option %T is not supported", opt)
	}
	return nil
}

// oldCodec gives grpc-go's first codec interface the name that it lacks.
type oldCodec struct {
	grpc.Codec //nolint:staticcheck // what grpc.CallCustomCodec takes
}

func (c oldCodec) Name() string { return c.String() }

var callOptionType = reflect.TypeFor[grpc.CallOption]()

// applyForeign applies an option whose type has no public name. Since the
// interface's methods are unexported, one from another package gets them by
// embedding an option, most often the empty one, and means what that one means.
func (s *settings) applyForeign(v reflect.Value) (known bool, err error) {
	v = reflect.Indirect(v)
	if v.Kind() != reflect.Struct {
		return false, nil
	}
	if t := v.Type(); t.PkgPath() == callOptionType.PkgPath() {
		if t.Name() == "acceptCompressorsCallOption" {
			return s.acceptOnly(v.FieldByName("names"))
		}
		if opt, ok := exported(v); ok && t.Name()[0] <= 'Z' && v.CanAddr() { // a pointer to a public option
			return true, s.applyOne(opt)
		}
		return false, nil
	}
	for i := range v.NumField() {
		if field := v.Type().Field(i); !field.Anonymous || !field.Type.Implements(callOptionType) {
			continue
		}
		if opt, ok := exported(v.Field(i)); ok {
			return true, s.applyOne(opt)
		}
		return s.applyForeign(v.Field(i))
	}
	return false, nil
}

func exported(v reflect.Value) (grpc.CallOption, bool) {
	if !v.CanInterface() {
		return nil, false
	}
	return reflect.TypeAssert[grpc.CallOption](v)
}

// acceptOnly applies experimental.AcceptCompressors.
func (s *settings) acceptOnly(names reflect.Value) (known bool, err error) {
	if !names.IsValid() || names.Type() != reflect.TypeFor[[]string]() {
		return false, nil
	}
	s.acceptable = nil
	for i := range names.Len() {
		name := strings.TrimSpace(names.Index(i).String())
		if name == "" || name == encoding.Identity || slices.Contains(s.acceptable, name) {
			continue
		}
		if encoding.GetCompressor(name) == nil {
			return true, status.Errorf(codes.InvalidArgument, "grpc: compressor %q is not registered", name)
		}
		s.acceptable = append(s.acceptable, name)
	}
	return true, nil
}

// BatchAllocation is the call option that decodes replies into slabs.
type BatchAllocation struct{ grpc.EmptyCallOption }
