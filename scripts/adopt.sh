#!/usr/bin/env bash
# Tries the last commit as a new user would, outside the checkout and through a
# git URL: installs both commands, builds a server in a new module, and checks
# what that server links and how large it is.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
commit=$(git rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
	echo "adopt.sh: $*" >&2
	exit 1
}

# Go fetches this one module with git, and git takes it from a local copy.
git init --quiet --bare --initial-branch=main "$work/godwit.git"
git -C "$work/godwit.git" fetch --quiet --update-shallow "$PWD" HEAD:main
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$work/godwit.git.insteadOf GIT_CONFIG_VALUE_0=https://$module
export GOPRIVATE=${module%/*} GOBIN=$work/bin

mkdir -p "$work"/user/{godwit,stock}
cp examples/hello/server/main.go "$work/user/godwit"
# The same server on grpc-go, with the net/http server that Godwit includes.
sed -e "s#\"$module\"#\"google.golang.org/grpc\"; \"net/http\"#" \
	-e 's#server := godwit.NewServer()#server := grpc.NewServer(); go http.Serve(listener, nil)#' \
	examples/hello/server/main.go >"$work/user/stock/main.go"
cd "$work/user"

go install -ldflags '-s -w' "$module/cmd/godwit@$commit" "$module/cmd/godwit-broker@$commit"
for command in godwit godwit-broker; do
	version=$("$GOBIN/$command" --version)
	[[ $version == *" v"[0-9]* ]] || fail "$command --version printed \"$version\""
	completion=$("$GOBIN/$command" completion bash)
	bash -n <<<"$completion"
	echo "$version"
done

go mod init example.test/user
go get "$module@$commit" "$module/examples/hello/hellopb@$commit"
go build -ldflags '-s -w' -o "$GOBIN/user/" ./godwit ./stock

linked=$(go version -m "$GOBIN/user/godwit" | awk '$1 == "dep" { print $2 }')
if extra=$(grep -vE "^($module|google.golang.org/(grpc|protobuf|genproto/googleapis/rpc)|golang.org/x/.*)$" <<<"$linked"); then
	fail "a plain server links $extra"
fi
ours=$(wc -c <"$GOBIN/user/godwit") theirs=$(wc -c <"$GOBIN/user/stock")
echo "stripped server: $((ours)) bytes on Godwit, $((theirs)) on grpc-go with net/http"
((ours <= theirs)) || fail "the server is larger on Godwit; see \"Releasing\" in docs/development.md"
