#!/usr/bin/env bash
# Guards the public API against the exports of the last release in api/.
#
#   api.sh check   fail on any change that could break a user's build
#   api.sh write   record the current API as the one to keep
set -euo pipefail
cd "$(dirname "$0")/.."

apidiff=$(scripts/tool.sh apidiff)
module=$(GOWORK=off go list -m)

# export_of PACKAGE: the root's is api/godwit.export, http3's api/godwit.http3.export.
export_of() {
	local name=godwit${1#"$module"}
	echo "api/${name//\//.}.export"
}

packages=$(go list -f '{{if and (ne .Name "main") .GoFiles}}{{.ImportPath}}{{end}}' ./... | grep -vE '/(internal|examples)(/|$)')

case ${1:-} in
write)
	mkdir -p api
	rm -f api/*.export
	for package in $packages; do
		# An export records the paths of source files. These are dist.sh's settings,
		# so the two share their compiled packages.
		CGO_ENABLED=0 GOFLAGS="$(go env GOFLAGS) -trimpath" "$apidiff" -w "$(export_of "$package")" "$package"
	done
	;;
check)
	status=0
	for package in $packages; do
		[[ -f $(export_of "$package") ]] || { echo "$package is public but has no export" && status=1; }
	done
	for export in api/*.export; do
		name=$(basename "$export" .export)
		name=${name#godwit}
		package=$module${name//.//}
		# apidiff exits 0 whatever it finds.
		if ! changes=$("$apidiff" -incompatible "$export" "$package" 2>&1) || [[ -n $changes ]]; then
			printf 'incompatible changes in %s:\n%s\n' "$package" "$changes"
			status=1
		fi
	done
	if ((status)); then
		echo "If this is meant, run \"make api\" and commit api/." >&2
		exit 1
	fi
	echo "The API is compatible with api/."
	;;
*)
	echo "usage: api.sh check|write" >&2
	exit 2
	;;
esac
