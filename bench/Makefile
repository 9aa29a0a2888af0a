# Each target runs one suite of `godwit compare`, which builds its contestants
# through the bin/ rules below. Pass flags with FLAGS='--rounds 9'.
SUITES := $(basename $(notdir $(wildcard suites/*.yaml)))
FLAGS ?=

.DEFAULT_GOAL := default
.PHONY: $(SUITES) default all binaries publish generate FORCE
.NOTPARALLEL:

BINARIES := compare replay godwit dropin grpcgo connectgo twirp drpc grpccpp \
	godwit-vt grpcgo-vt connectgo-vt drpc-vt godwit-minimal grpcgo-minimal connectgo-minimal \
	restcall godwitrest gateway vanguard

$(SUITES): bin/compare
	bin/compare compare suites/$@.yaml --output results/$@ $(FLAGS)

# These are the generators of some scenarios, whichever contestants are chosen.
headline: bin/grpcgo bin/replay
dropin collector: bin/replay
protocols: bin/restcall

default: headline dropin

all: $(SUITES)

# Everything that any suite builds but bin/tonic and bin/ntex, for a later run with FLAGS=--no-build.
binaries: $(addprefix bin/,$(BINARIES))

# Copies the figures in results/ into performance.md, results.md and chart.svg in ../docs.
publish:
	go run ./publish

generate:
	./generate.sh

bin/compare: FORCE
	cd .. && go build -o bench/$@ ./cmd/godwit

bin/replay bin/restcall: FORCE
	go build -o $@ ./$(@F)

bin/%-vt: FORCE
	go build -tags vtproto -o $@ ./contestants/$*

bin/%-minimal: FORCE
	go build -tags minimal -trimpath -ldflags '-s -w' -o $@ ./contestants/$*

bin/%: FORCE
	go build -o $@ ./contestants/$*

PROTOS := echopb/echo.proto flexpb/flex.proto

bin/grpccpp: contestants/grpccpp/server.cc $(addprefix ../internal/demo/,$(PROTOS))
	mkdir -p bin/cpp
	protoc -I ../internal/demo --cpp_out=bin/cpp --grpc_out=bin/cpp \
		--plugin=protoc-gen-grpc=$$(command -v grpc_cpp_plugin) $(PROTOS)
	$(CXX) -std=c++17 -O2 -DNDEBUG -pthread -Ibin/cpp -o $@ $< bin/cpp/*/*.cc \
		$$(pkg-config --cflags --libs grpc++ protobuf)

# The Rust servers need cargo and protoc, and ntex needs a nightly toolchain.
export CARGO_TARGET_DIR ?= $(CURDIR)/bin/cargo
NATIVE := RUSTFLAGS='-C target-cpu=native'
NTEX_CODEGEN := $(CARGO_TARGET_DIR)/ntex-codegen/bin/ntex-grpc
NTEX_PB := contestants/ntex/src/pb

bin/tonic: bin/pages FORCE
	$(NATIVE) cargo build --release --locked --manifest-path contestants/tonic/Cargo.toml
	install $(CARGO_TARGET_DIR)/release/tonic-contestant $@

bin/ntex: bin/pages $(NTEX_PB) FORCE
	$(NATIVE) cargo +nightly build --release --locked --manifest-path contestants/ntex/Cargo.toml
	install $(CARGO_TARGET_DIR)/release/ntex-contestant $@

$(NTEX_PB): $(addprefix ../internal/demo/,$(PROTOS)) protos/shop.proto | $(NTEX_CODEGEN)
	rm -rf $@ && mkdir $@
	for proto in $^; do \
		$(NTEX_CODEGEN) $$proto unnamed.rs --out-dir $@ --include-dir $$(dirname $$proto) --optional-messages; \
	done

$(NTEX_CODEGEN):
	cargo +nightly install --debug --locked --root $(CARGO_TARGET_DIR)/ntex-codegen ntex-grpc-codegen@1.0.0

# List's replies, for the servers that cannot import the corpus.
bin/pages: $(wildcard internal/corpus/*.go) protos/shop.proto
	rm -rf $@
	go run ./pages $@
