#!/usr/bin/env bash
# Runs the fuzz targets of the workspace and of the protobuf codec one after
# another, since go test fuzzes only one at a time.
#
#   fuzz.sh DURATION [REGEXP]
set -euo pipefail
cd "$(dirname "$0")/.."

duration=${1:?usage: fuzz.sh DURATION [REGEXP]}
pattern=${2:-.}

# list DIRECTORY PACKAGES: prints "DIRECTORY PACKAGE TARGET" for each target.
# go test -list prints a package's names, then "ok PACKAGE".
list() {
	go -C "$1" test -list '^Fuzz' "$2" | awk -v directory="$1" '
		/^Fuzz/ { names[count++] = $1 }
		$1 == "ok" { for (i = 0; i < count; i++) print directory, $2, names[i]; count = 0 }'
}
targets=$(list . work && list conformance/codec .)
if ! targets=$(grep -E -- "$pattern" <<<"$targets"); then
	echo "fuzz.sh: no fuzz target matches \"$pattern\"" >&2
	exit 1
fi

failed=()
while read -r directory package target; do
	echo "== $package $target"
	go -C "$directory" test -run '^$' -fuzz "^$target\$" -fuzztime "$duration" -fuzzminimizetime 1s "$package" </dev/null || failed+=("$package.$target")
done <<<"$targets"

if ((${#failed[@]})); then
	echo "fuzz.sh: failed: ${failed[*]}" >&2
	exit 1
fi
