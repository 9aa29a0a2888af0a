SHELL := bash
.SHELLFLAGS := -eu -o pipefail -c
.DEFAULT_GOAL := help

MODULES := . $(patsubst %/go.mod,%,$(wildcard */go.mod examples/*/go.mod)) conformance/codec conformance/rest
TESTFLAGS ?=
FUZZTIME ?= 10s
SOAKTIME ?= 20m
MESSAGES ?= 100000
SEED ?= $$RANDOM

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: test
test: ## Test the library, the commands and the examples; needs only Go (TESTFLAGS=-race adds the race detector)
	go test $(TESTFLAGS) work
	@scripts/rabbitmq.sh status || echo "Skipped the tests that need RabbitMQ; 'make rabbitmq' starts a node."
	@python3 -c 'import grpc_tools' 2>/dev/null || echo "Skipped the Python example; it needs examples/broker/python/requirements.txt."

.PHONY: test-grpc
test-grpc: ## Test the drop-in forms on the oldest and newest grpc-go; GRPC=all or GRPC=v1.83.2 picks others
	TESTFLAGS='$(TESTFLAGS)' PACKAGES='$(PACKAGES)' scripts/test-grpc.sh $(GRPC)

.PHONY: test-codec
test-codec: ## Hold the protobuf codec against package proto in several builds; BUILDS=purego picks some
	TESTFLAGS='$(TESTFLAGS)' scripts/test-codec.sh $(BUILDS)

# The linter's cache holds absolute paths, so one that checkouts shared would report on the wrong files.
.PHONY: lint
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache
lint: ## Run golangci-lint on every module
	@linter=$$(scripts/tool.sh golangci-lint); status=0; \
	for module in $(MODULES); do \
		echo "golangci-lint: $$module"; \
		(cd $$module && $$linter run ./...) || status=1; \
	done; exit $$status

.PHONY: conformance
conformance: ## Install the outside peers, then run the conformance suites
	conformance/install-peers.sh
	go -C conformance test $(TESTFLAGS) work
	go -C conformance/rest test $(TESTFLAGS) work

.PHONY: bench
bench: ## Measure Godwit beside the other stacks
	$(MAKE) -C bench

.PHONY: rabbitmq
rabbitmq: ## Start a throwaway RabbitMQ node for the broker's tests
	scripts/rabbitmq.sh start

.PHONY: rabbitmq-stop
rabbitmq-stop: ## Stop that node and delete its data
	scripts/rabbitmq.sh stop

.PHONY: broker-faults
broker-faults: ## Send MESSAGES (100000) through each broker and a RabbitMQ cluster, under faults; needs 'make rabbitmq'
	CI=true GODWIT_BROKER_FAULTS=$(MESSAGES) go test $(TESTFLAGS) -count=1 -v -timeout 30m -run '^TestNothingConfirmedIsLost$$' ./cmd/internal/broker

.PHONY: soak
soak: ## Run mixed, faulty traffic for SOAKTIME (20m), with freed buffers poisoned
	go test $(TESTFLAGS) -tags godwit_poison -count 1 -timeout 0 -v -run '^TestSoak$$' ./internal/test/soak -soak.time $(SOAKTIME) -soak.seed $(SEED)

.PHONY: fuzz
fuzz: ## Run every fuzz target for FUZZTIME (10s); FUZZ=regexp picks some
	scripts/fuzz.sh $(FUZZTIME) '$(FUZZ)'

.PHONY: dist
dist: ## Build release archives in dist/ (VERSION, PLATFORMS)
	scripts/dist.sh

.PHONY: adopt
adopt: ## Install and import the last commit from outside the checkout
	scripts/adopt.sh

.PHONY: pin
pin: ## Make the commands and examples require the library's last commit
	scripts/pin.sh move

.PHONY: release-check
release-check: ## Fail on a stale pin, an incompatible API or a commit that does not install
	scripts/pin.sh check
	$(MAKE) api-check adopt

.PHONY: generate
generate: ## Regenerate code from the .proto files; needs protoc
	@for plugin in protoc-gen-go protoc-gen-go-grpc protoc-gen-go-vtproto; do scripts/tool.sh $$plugin >/dev/null; done
	for module in $(MODULES); do PATH="$(CURDIR)/.tools:$$PATH" go -C $$module generate ./...; done
	bench/generate.sh

.PHONY: vuln
vuln: ## Check the library, the commands and the examples against the Go vulnerability database, or the one at VULNDB
	$$(scripts/tool.sh govulncheck) $(if $(VULNDB),-db '$(VULNDB)') work

.PHONY: api-check
api-check: ## Fail if the public API is incompatible with the exports in api/
	scripts/api.sh check

.PHONY: api
api: ## Record the current public API in api/
	scripts/api.sh write
