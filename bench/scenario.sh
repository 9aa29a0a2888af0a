#!/usr/bin/env bash
# Measures what a scenario costs the load generator: its CPU per call on the
# three checked steps of scenario.yaml, beside its own and ghz's on one call
# with constant data.
#
# examples/shop runs on core 0 and the generator on core 1, with 20 connections
# and 3 calls in flight on each. A generator is charged the user and system time
# of its whole process. Rounds interleave the rows; ratios are taken within a round.
#
# Needs Linux and GNU time. Settings, from the environment:
#   ROUNDS (5), CALLS per run (300000; ghz makes a fifth of them),
#   GODWIT, GHZ and SHOP (built into bin/),
#   BEFORE, an earlier godwit, for a row that shows whether constant data got slower.
set -euo pipefail
cd "$(dirname "$0")"

rounds=${ROUNDS:-5} runs=$((${CALLS:-300000} / 3))
calls=$((3 * runs))
godwit=${GODWIT:-$PWD/bin/compare} ghz=${GHZ:-$PWD/bin/ghz} shop=${SHOP:-$PWD/bin/shop}
[[ -n ${GODWIT:-} ]] || make --silent bin/compare
[[ -n ${SHOP:-} ]] || go -C .. build -o "$shop" ./examples/shop
[[ -x $ghz ]] || GOBIN=$PWD/bin go install github.com/bojand/ghz/cmd/ghz@v0.93.0

scratch=$(mktemp -d)
coproc { exec taskset -c 0 "$shop" -listen 127.0.0.1:0; }
trap 'kill $COPROC_PID; rm -rf "$scratch"' EXIT
read -r -t 30 _ _ address <&"${COPROC[0]}"

# measure ROW CALLS COMMAND...: the first row of a round is the baseline of the others.
measure() {
	local row=$1 count=$2 micros
	if ! /usr/bin/time --format '%U %S' --output "$scratch/usage" taskset -c 1 "${@:3}" \
		--insecure --proto ../examples/shop/shoppb/shop.proto --connections 20 --concurrency 60 "$address" >"$scratch/output" 2>&1 ||
		! grep -Eq "\[OK\] +$count responses" "$scratch/output"; then
		cat "$scratch/output" >&2
		exit 1
	fi
	micros=$(awk -v calls="$count" '{ print ($1 + $2) * 1e6 / calls }' "$scratch/usage")
	baseline=${baseline:-$micros}
	[[ -e $scratch/row-$row ]] || rows+=("$row")
	awk -v own="$micros" -v baseline="$baseline" 'BEGIN { print own, own / baseline }' >>"$scratch/row-$row"
}

# spread ROW COLUMN: the median, then the range.
spread() {
	cut -d ' ' -f "$2" "$scratch/row-$1" | sort -g |
		awk '{ v[NR] = $1 } END { printf "%.2f (%.2f-%.2f)", (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2, v[1], v[NR] }'
}

rows=()
plain=(--call shop.Catalog/Get --data '{"id":"tea"}')
for ((round = 0; round < rounds; round++)); do
	baseline=
	measure 'godwit load, constant' $calls "$godwit" load "${plain[@]}" --total $calls
	[[ -z ${BEFORE:-} ]] || measure 'earlier godwit, constant' $calls "$BEFORE" load "${plain[@]}" --total $calls
	measure 'godwit load, scenario' $calls "$godwit" load --config scenario.yaml --total $runs
	measure 'ghz, constant' $((calls / 5)) "$ghz" "${plain[@]}" --total $((calls / 5))
done
printf '%-26s %-24s %s\n' generator 'microseconds per call' 'this / first row'
for row in "${rows[@]}"; do
	printf '%-26s %-24s %s\n' "$row" "$(spread "$row" 1)" "$(spread "$row" 2)"
done
