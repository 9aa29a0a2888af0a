package dropin

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/test/fixture"
)

// Every option of grpc-go's is in one of these lists. Before adding a name, see
// which private fields the option sets, and honour them in package adopt.
const (
	// honoured options have their meaning under the drop-in forms.
	honoured = `
		ChainStreamInterceptor ChainUnaryInterceptor ConnectionTimeout Creds CustomCodec ForceServerCodec
		ForceServerCodecV2 HeaderTableSize InTapHandle InitialConnWindowSize InitialWindowSize
		KeepaliveEnforcementPolicy KeepaliveParams MaxConcurrentStreams MaxHeaderListSize MaxMsgSize MaxRecvMsgSize
		MaxSendMsgSize RPCCompressor RPCDecompressor StaticConnWindowSize StaticStreamWindowSize StatsHandler
		StreamInterceptor UnaryInterceptor UnknownServiceHandler WaitForHandlers

		FailOnNonTempDialError WithAuthority WithBackoffConfig WithBackoffMaxDelay WithBlock
		WithChainStreamInterceptor WithChainUnaryInterceptor WithChannelzParentID WithClientConnProvider WithCodec
		WithCompressor WithConnectParams WithContextDialer WithCredentialsBundle WithDecompressor
		WithDefaultCallOptions WithDefaultServiceConfig WithDialer WithDisableHealthCheck WithDisableRetry
		WithDisableServiceConfig WithIdleTimeout WithInitialConnWindowSize WithInitialWindowSize WithInsecure
		WithKeepaliveParams WithLocalDNSResolution WithMaxCallAttempts WithMaxHeaderListSize WithMaxMsgSize
		WithNoProxy WithPerRPCCredentials WithResolvers WithReturnConnectionError WithStaticConnWindowSize
		WithStaticStreamWindowSize WithStatsHandler WithStreamInterceptor WithTimeout WithTransportCredentials
		WithUnaryInterceptor WithUserAgent`

	// tuning options size grpc-go's buffers and workers, and go unused.
	tuning = `
		BufferPool NumStreamWorkers ReadBufferSize SharedWriteBuffer WriteBufferSize
		WithBufferPool WithReadBufferSize WithSharedWriteBuffer WithWriteBufferSize`
)

func TestEveryOptionOfGRPCGoIsClassified(t *testing.T) {
	classified := map[string]bool{}
	for name := range strings.FieldsSeq(honoured + tuning) {
		classified[name] = true
	}
	// This is the source that the test was compiled with, whichever version that is.
	code := runtime.FuncForPC(reflect.ValueOf(grpc.NewServer).Pointer())
	source, _ := code.FileLine(code.Entry())
	names := append(optionsIn(t, filepath.Dir(source)), optionsIn(t, filepath.Join(filepath.Dir(source), "experimental"))...)
	if len(names) < 70 {
		t.Fatalf("found only %d options", len(names))
	}
	for _, name := range names {
		if !classified[name] {
			t.Errorf("grpc-go %s has the option %s, which is not classified", grpc.Version, name)
		}
	}
}

func TestTheGuideNamesTheOptionsThatGoUnused(t *testing.T) {
	guide, err := os.ReadFile("../../../docs/migration.md")
	fixture.OK(t, err)
	for name := range strings.FieldsSeq(tuning) {
		if !strings.Contains(string(guide), name+"`") {
			t.Errorf("the guide does not mention %s", name)
		}
	}
}

// optionsIn returns the exported functions of a package that make server or dial options.
func optionsIn(t *testing.T, dir string) (names []string) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	fixture.OK(t, err)
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		fixture.OK(t, err)
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && f.Recv == nil && f.Name.IsExported() && makesOption(f) {
				names = append(names, f.Name.Name)
			}
		}
	}
	return names
}

func makesOption(f *ast.FuncDecl) bool {
	if f.Type.Results.NumFields() != 1 {
		return false
	}
	result := f.Type.Results.List[0].Type
	if qualified, ok := result.(*ast.SelectorExpr); ok {
		result = qualified.Sel
	}
	name, ok := result.(*ast.Ident)
	return ok && (name.Name == "ServerOption" || name.Name == "DialOption")
}
