#!/usr/bin/env bash
# Installs the outside programs that the tests in this directory run, and skips
# those already there. It needs Debian, Python with pip, and Node.js with npm.
#
# Debian's packages come at the release's one version. The rest is pinned here
# and in testdata/peers, and goes to GODWIT_PEERS_DIR, where the tests look.
set -euo pipefail
cd "$(dirname "$0")/testdata/peers"

readonly grpcurl_version=1.9.3 nginx_version=1.30.0
readonly dir=${GODWIT_PEERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/godwit/peers}
export PATH=$dir/bin:$PATH:/usr/sbin
mkdir -p "$dir/bin"

# This comes before Debian's nginx, which serves where there is no micromamba.
# HAProxy is always Debian's, since conda-forge has none.
if command -v micromamba >/dev/null; then
	nginx=nginx-$nginx_version
	if [[ ! -x $dir/$nginx/sbin/nginx ]]; then
		micromamba create --quiet --yes --prefix "$dir/$nginx" --override-channels --channel conda-forge "nginx=$nginx_version"
	fi
	ln -sf "../$nginx/sbin/nginx" "$dir/bin/nginx"
fi

missing=()
for pair in curl:curl nghttp:nghttp2-client nginx:nginx-light haproxy:haproxy chromium:chromium; do
	command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
if ((${#missing[@]})); then
	apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300)
	((EUID == 0)) || apt=(sudo "${apt[@]}")
	"${apt[@]}" update
	"${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
fi

if ! command -v grpcurl >/dev/null; then
	if command -v micromamba >/dev/null; then # a download, where Go needs a minute to compile
		micromamba create --quiet --yes --prefix "$dir/conda" --channel conda-forge "grpcurl=$grpcurl_version"
		ln -sf ../conda/bin/grpcurl "$dir/bin/grpcurl"
	else
		GOBIN=$dir/bin go install "github.com/fullstorydev/grpcurl/cmd/grpcurl@v$grpcurl_version"
	fi
fi

# Each list is copied last, as the mark of a finished installation.
if ! cmp -s requirements.txt "$dir/requirements.installed"; then
	python3 -m pip install --quiet --upgrade --only-binary :all: --target "$dir/python" --requirement requirements.txt
	cp requirements.txt "$dir/requirements.installed"
fi
if ! cmp -s package-lock.json "$dir/package-lock.installed"; then
	cp package.json package-lock.json "$dir"
	(cd "$dir" && npm ci --ignore-scripts --no-audit --no-fund)
	cp package-lock.json "$dir/package-lock.installed"
fi
