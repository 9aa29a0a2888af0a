package adopt

import (
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"google.golang.org/grpc"
)

// mayLink reports false only if the linker has dropped all of the named functions of
// package grpc, which nothing can then call. They must be too large to be inlined.
func mayLink(names ...string) bool {
	return unusualBuild() || precedesUs(names)
}

// precedesUs looks for the functions among all that lie before this package's. It
// also reports true if package grpc is not among those.
func precedesUs(names []string) bool {
	// The linker lays a package out before those that import it.
	here := reflect.ValueOf(unusualBuild).Pointer()
	landmark := reflect.ValueOf(grpc.NewServer).Pointer()
	passedLandmark := false
	for f := runtime.FuncForPC(here); f != nil; f = runtime.FuncForPC(f.Entry() - 1) {
		// The last instruction of a function may belong to one that was inlined in it.
		if slices.Contains(names, runtime.FuncForPC(f.Entry()).Name()) {
			return true
		}
		passedLandmark = passedLandmark || f.Entry() == landmark
	}
	return !passedLandmark
}

// unusualBuild reports whether the program may inline more, or be laid out otherwise,
// than a plain go build makes it.
func unusualBuild() bool {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return true
	}
	return slices.ContainsFunc(info.Settings, func(setting debug.BuildSetting) bool {
		switch setting.Key {
		case "-pgo", "-gcflags":
			return true
		case "-buildmode":
			return setting.Value != "exe" && setting.Value != "pie"
		case "-ldflags":
			return strings.Contains(setting.Value, "randlayout")
		}
		return false
	})
}
