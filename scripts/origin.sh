# shellcheck shell=bash
# Lets Go fetch this repository's modules whether or not they are published.
# pin.sh and adopt.sh source it.

module=$(GOWORK=off go list -m)

# serve_head DIRECTORY: from here on Go fetches our modules with git, and git
# takes them from a copy of the current history that is made in DIRECTORY. The
# copy has no tags, so its latest version is HEAD.
serve_head() {
	git init --quiet --bare --initial-branch=main "$1"
	git -C "$1" fetch --quiet --no-tags --update-shallow "$PWD" HEAD:main
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$1.insteadOf GIT_CONFIG_VALUE_0=https://$module
	export GONOPROXY=$module GONOSUMDB=$module GOWORK=off
}
