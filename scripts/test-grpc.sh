#!/usr/bin/env bash
# Tests the library outside the workspace, against chosen versions of grpc-go
# and the lowest versions of everything else. go.mod is left as it is.
#
#   test-grpc.sh [VERSION...]
#
# A VERSION is one such as v1.83.2, or "oldest", "newest" or "all". The default
# is the oldest and the newest.
#
#   PACKAGES    what to test; the default is the tests of the drop-in forms
#   TESTFLAGS   flags for go test
set -euo pipefail
cd "$(dirname "$0")/.."
export GOWORK=off

# One release of each minor version that Godwit supports, oldest first.
supported=(v1.81.0 v1.82.1 v1.83.2 v1.84.1 v1.85.1 v1.86.0)
oldest=${supported[0]}
newest=${supported[${#supported[@]} - 1]}
grpc=google.golang.org/grpc

read -ra packages <<<"${PACKAGES:-./internal/adopt/... ./internal/test/compression/... ./internal/test/dropin ./internal/test/messages ./internal/test/tlspath}"

fail() {
	echo "test-grpc.sh: $*" >&2
	exit 1
}

# expect_requirement FILE VERSION
expect_requirement() {
	local required
	required=$(awk -v grpc=$grpc '$1 == grpc { print $2 }' "$1")
	[[ $required == "$2" ]] || fail "$1 requires grpc-go $required, but the list in this script says $2"
}
expect_requirement go.mod "$oldest"
expect_requirement cmd/go.mod "$newest"

(($#)) || set -- oldest newest
versions=()
for name in "$@"; do
	case $name in
	oldest) versions+=("$oldest") ;;
	newest) versions+=("$newest") ;;
	all) versions+=("${supported[@]}") ;;
	v[0-9]*) versions+=("$name") ;;
	*) fail "\"$name\" is not a version such as $newest, nor oldest, newest or all" ;;
	esac
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# In the environment, the flag also reaches any go command that a test starts.
GOFLAGS="$(go env GOFLAGS) -modfile=$work/go.mod"
export GOFLAGS

failed=()
for version in "${versions[@]}"; do
	echo "== grpc-go $version"
	cp go.mod go.sum "$work"
	# Naming the packages fetches whatever else this version needs for them.
	go get -t "$grpc@$version" "${packages[@]}"
	# shellcheck disable=SC2086 # TESTFLAGS holds several words.
	go test ${TESTFLAGS:-} "${packages[@]}" || failed+=("$version")
done
if ((${#failed[@]})); then
	fail "failed on grpc-go ${failed[*]}"
fi
