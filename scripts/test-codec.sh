#!/usr/bin/env bash
# Holds the protobuf codec against package proto, in several builds.
#
#   test-codec.sh [BUILD...]
#
# The default is all of them:
#
#   oldest       on the protobuf-go that the library requires
#   newest       on the one that the conformance suites require
#   collector    with checkptr, constant collections and freed memory overwritten
#   protoopaque  with the hybrid API's types in their opaque form
#   purego       without package unsafe
#   portable     only compiles the library, for a 32-bit and an ARM processor
#
# TESTFLAGS holds flags for go test. Each build has a seed of its own. Those on
# the oldest version share one compilation of the schemas.
set -euo pipefail
cd "$(dirname "$0")/../conformance/codec"

read -ra flags <<<"${TESTFLAGS:-}"
library=github.com/godwit/godwit

# Outside the workspace, the module has the library's version of protobuf-go.
alone() { GOWORK=off go test "${flags[@]}" "$@"; }

run() {
	case $1 in
	oldest) alone . -codec.seed=2 ;;
	newest) go test "${flags[@]}" . -codec.seed=3 ;;
	collector)
		# Through -exec, the settings reach the test and not the compiler.
		alone -gcflags="$library/internal/...=-d=checkptr" -exec "env GOGC=1 GODEBUG=clobberfree=1" \
			-run 'RandomMessages|OddEncodings|Goroutines' . -codec.seed=4 -codec.cases=100
		;;
	protoopaque) alone -tags protoopaque -run 'RandomMessages|OddEncodings|FastPath' . -codec.seed=5 ;;
	purego) alone -tags purego -run 'RandomMessages|OddEncodings|FastPath' . -codec.seed=6 -codec.cases=100 ;;
	portable) for arch in 386 arm64; do GOARCH=$arch go -C ../.. build ./... || return; done ;;
	*)
		echo "test-codec.sh: \"$1\" is not oldest, newest, collector, protoopaque, purego or portable" >&2
		exit 1
		;;
	esac
}

(($#)) || set -- oldest newest collector protoopaque purego portable
failed=()
for build in "$@"; do
	echo "== $build"
	run "$build" || failed+=("$build")
done
if ((${#failed[@]})); then
	echo "test-codec.sh: failed: ${failed[*]}" >&2
	exit 1
fi
