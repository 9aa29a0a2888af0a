package adopt

import (
	"os"
	"strings"

	"google.golang.org/grpc"
)

// grpc-go's default limits on a header list, without and with the variable that lowers it.
const (
	defaultHeaderList = 16 << 20
	loweredHeaderList = 8 << 10
)

// startEnvironment is what grpc-go saw, since it reads its variables only once.
var startEnvironment = os.Environ()

// getenv returns a variable's value now or, if it has none, when the program started.
func getenv(name string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	for _, entry := range startEnvironment {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// checkProcess looks for the features that are switched on for a whole program.
func checkProcess() error {
	switch {
	case getenv("GRPC_BINARY_LOG_FILTER") != "":
		return unsupported("binary logging (GRPC_BINARY_LOG_FILTER)")
	case grpc.EnableTracing:
		return unsupported("grpc.EnableTracing")
	}
	return nil
}

// checkServerProcess is checkProcess with the features that only servers have.
func checkServerProcess() error {
	const (
		labels      = "GRPC_GO_SERVER_GOROUTINE_LABELS"
		cardinality = "GRPC_GO_EXPERIMENTAL_ENABLE_UNARY_REQUEST_CARDINALITY_CHECK"
	)
	switch {
	case strings.Contains(strings.ToLower(getenv(labels)), "true"):
		return unsupported(labels)
	case strings.EqualFold(getenv(cardinality), "false"):
		return unsupported(cardinality + "=false")
	}
	return checkProcess()
}

// DefaultHeaderList returns grpc-go's limit on a header list when no option sets it.
func DefaultHeaderList() uint32 {
	if strings.EqualFold(getenv("GRPC_GO_EXPERIMENTAL_ENABLE_8KB_DEFAULT_HEADER_LIST_SIZE"), "true") {
		return loweredHeaderList
	}
	return defaultHeaderList
}
