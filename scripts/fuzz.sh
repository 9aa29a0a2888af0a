#!/usr/bin/env bash
# Runs the workspace's fuzz targets one after another, since go test fuzzes
# only one at a time.
#
#   fuzz.sh DURATION [REGEXP]
set -euo pipefail
cd "$(dirname "$0")/.."

duration=${1:?usage: fuzz.sh DURATION [REGEXP]}
pattern=${2:-.}

# go test -list prints a package's names, then "ok PACKAGE".
targets=$(go test -list '^Fuzz' work | awk '
	/^Fuzz/ { names[count++] = $1 }
	$1 == "ok" { for (i = 0; i < count; i++) print $2, names[i]; count = 0 }')
if ! targets=$(grep -E -- "$pattern" <<<"$targets"); then
	echo "fuzz.sh: no fuzz target matches \"$pattern\"" >&2
	exit 1
fi

failed=()
while read -r package target; do
	echo "== $package $target"
	go test -run '^$' -fuzz "^$target\$" -fuzztime "$duration" -fuzzminimizetime 1s "$package" </dev/null || failed+=("$package.$target")
done <<<"$targets"

if ((${#failed[@]})); then
	echo "fuzz.sh: failed: ${failed[*]}" >&2
	exit 1
fi
