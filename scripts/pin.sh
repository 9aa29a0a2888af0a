#!/usr/bin/env bash
# Keeps the version of the library that the commands and examples require. A
# checkout never uses that version, but "go install" does.
#
#   pin.sh move    pin the last commit, in go.mod, go.sum and go.work
#   pin.sh check   fail if the last commit's pin is stale
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/origin.sh

pinning_modules=(cmd examples/*/go.mod)
pinning_modules=("${pinning_modules[@]%/go.mod}")

# The library is whatever is not named here, so that a new kind of file, such as
# an embedded one, counts until someone decides otherwise.
library=(.)
for path in "${pinning_modules[@]}" bench conformance api deploy docs scripts Makefile \
	go.sum go.work go.work.sum '.[a-z]*' '*.md' '*_test.go' '*/testdata/*'; do
	library+=(":(exclude)$path")
done

stale() {
	echo "pin.sh: $1" >&2
	echo "Run \"make pin\" and commit the result." >&2
	exit 1
}

# check asks only git. Go would accept any version that its cache has ever
# held, even one whose commit was rebased away.
check() {
	local directory version commit changed
	for directory in "${pinning_modules[@]}"; do
		version=$(git show "HEAD:$directory/go.mod" | awk -v module="$module" '$1 == module { print $2 }')
		commit=${version##*-}
		if ! git merge-base --is-ancestor "$commit" HEAD 2>/dev/null; then
			stale "$directory pins \"$version\", which is not in the history of HEAD"
		fi
		changed=$(git diff --name-only "$commit" HEAD -- "${library[@]}")
		if [[ -n $changed ]]; then
			stale "$directory pins $commit, and the library has changed since:"$'\n'"$changed"
		fi
	done
	echo "The pin of the library is current."
}

move() {
	local time commit version directory old
	time=$(TZ=UTC git show --no-patch --no-show-signature --format=%cd --date=format-local:%Y%m%d%H%M%S HEAD)
	commit=$(git rev-parse HEAD)
	# This form stays valid whatever is tagged later. A tag would not do: it can
	# be moved, and Go's cache would keep its first contents for ever.
	version=v0.0.0-$time-${commit:0:12}

	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	serve_head "$work/godwit.git"

	# The edits are made to copies, so that a failure leaves the checkout as it was.
	mkdir "$work/new"
	cp go.work "$work/new"
	for old in $(awk -v module="$module" '$1 == "replace" && $2 == module { print $3 }' go.work); do
		go work edit -dropreplace "$module@$old" "$work/new/go.work"
	done
	go work edit -replace "$module@$version=./" "$work/new/go.work"
	for directory in "${pinning_modules[@]}"; do
		mkdir -p "$work/new/$directory"
		cp "$directory"/go.{mod,sum} "$work/new/$directory"
		go mod edit -require "$module@$version" "$work/new/$directory/go.mod"
		go -C "$directory" mod tidy -modfile "$work/new/$directory/go.mod"
	done
	cp -R "$work/new/." .

	echo "Pinned the library at $version. Commit go.work, and go.mod and go.sum in: ${pinning_modules[*]}"
	if [[ -n $(git status --porcelain -- "${library[@]}") ]]; then
		echo "pin.sh: the library has uncommitted changes, which the pin leaves out" >&2
	fi
}

case ${1:-} in
move) move ;;
check) check ;;
*)
	echo "usage: pin.sh move|check" >&2
	exit 2
	;;
esac
