#!/usr/bin/env bash
# Builds one archive per platform in dist/, holding both commands, their shell
# completions and the licence.
#
#   VERSION     what --version prints; the default is git describe's answer
#   PLATFORMS   space-separated OS/ARCH pairs; the default is all six
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --match 'v[0-9]*' --always --dirty)}
read -ra platforms <<<"${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}"
commands=(godwit godwit-broker)

if [[ ! $version =~ ^[0-9A-Za-z.+_-]+$ ]]; then
	echo "dist.sh: VERSION \"$version\" may hold only letters, digits and . + _ -" >&2
	exit 2
fi
if [[ ${platforms[*]} == *windows/* ]] && ! command -v zip >/dev/null; then
	echo "dist.sh: the Windows archives need zip; install it, or leave them out of PLATFORMS" >&2
	exit 1
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# build OS ARCH DIRECTORY
build() {
	CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -trimpath -ldflags "-s -w -X main.version=$version" \
		-o "$3/" "${commands[@]/#/./cmd/}"
}

# Completions are the same everywhere, and only this machine's binaries run.
build "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$stage/host"
mkdir "$stage/completions"
for command in "${commands[@]}"; do
	"$stage/host/$command" completion bash >"$stage/completions/$command.bash"
	"$stage/host/$command" completion zsh >"$stage/completions/_$command"
	"$stage/host/$command" completion fish >"$stage/completions/$command.fish"
	"$stage/host/$command" completion powershell >"$stage/completions/$command.ps1"
done

rm -rf dist
mkdir dist
dist=$PWD/dist
for platform in "${platforms[@]}"; do
	os=${platform%/*} arch=${platform#*/}
	name=godwit_${version}_${os}_$arch
	echo "building $name"
	build "$os" "$arch" "$stage/$name"
	cp -R LICENSE README.md "$stage/completions" "$stage/$name"
	if [[ $os == windows ]]; then
		(cd "$stage" && zip -qr "$dist/$name.zip" "$name")
	else
		tar -C "$stage" -czf "$dist/$name.tar.gz" "$name"
	fi
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum godwit_*; else shasum -a 256 godwit_*; fi | tee SHA256SUMS
