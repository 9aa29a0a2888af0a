#!/usr/bin/env bash
# Tries the last commit as a new user would, outside the checkout and through a
# git URL: installs the commands, builds a server in a new module, and checks
# what that server links.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/origin.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
	echo "adopt.sh: $*" >&2
	exit 1
}

git init --quiet "$work/clone"
git -C "$work/clone" fetch --quiet --no-tags --update-shallow "$PWD" HEAD
cd "$work/clone"
git checkout --quiet --detach FETCH_HEAD

# Unfinished work may leave the pin stale, and the commands may then need newer
# library code than they pin. What is tried is the commit that would mend that.
if ! scripts/pin.sh check; then
	echo "adopt.sh: warning: the pin is stale, so this run moves it in a copy" >&2
	scripts/pin.sh move >/dev/null
	git -c user.name=adopt.sh -c user.email=adopt@example.test commit --quiet --all --no-gpg-sign --no-verify --message "Move the pin"
fi

commit=$(git rev-parse HEAD)
serve_head "$work/godwit.git"
export GOBIN=$work/bin

mkdir "$work/user"
cp examples/hello/server/main.go "$work/user"
cd "$work/user"

go install -ldflags '-s -w' "$module/cmd/...@latest"
for command in godwit godwit-broker; do
	# This also resolves each command's own path, and has nothing left to build.
	go install -ldflags '-s -w' "$module/cmd/$command@latest"
	version=$("$GOBIN/$command" --version)
	[[ $version == *" v"[0-9]*"-${commit:0:12}" ]] || fail "$command --version printed \"$version\" at commit $commit"
	completion=$("$GOBIN/$command" completion bash)
	bash -n <<<"$completion"
	echo "$version"
done
go install -ldflags '-s -w' "$module/examples/oneport@latest"

go mod init example.test/user
go get "$module@$commit" "$module/examples/hello/hellopb@$commit"
go build -ldflags '-s -w' -o "$GOBIN/server" .

linked=$(go version -m "$GOBIN/server" | awk '$1 == "dep" { print $2 }')
if extra=$(grep -vE "^($module|google.golang.org/(grpc|protobuf|genproto/googleapis/rpc)|golang.org/x/.*)$" <<<"$linked"); then
	fail "a plain server links $extra"
fi
echo "A plain server links ${linked//$'\n'/ }"
