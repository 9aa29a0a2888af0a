# Runs the broker suite against the node that `make rabbitmq` starts. Pass flags
# to `godwit compare` with FLAGS="--scenario 'Connect*'".
FLAGS ?=
BIN := ../bin
ARKE := ../../internal/arkepb

.PHONY: suite FORCE

suite:
	$(MAKE) -C .. bin/compare
	../../scripts/rabbitmq.sh exec $(BIN)/compare compare suite.yaml --output ../results/broker $(FLAGS)

$(BIN)/broker-healthz: healthz.cc $(ARKE)/arke.proto
	mkdir -p $(BIN)/arke
	protoc -I $(ARKE) --cpp_out=$(BIN)/arke --grpc_out=$(BIN)/arke \
		--plugin=protoc-gen-grpc=$$(command -v grpc_cpp_plugin) arke.proto
	$(CXX) -std=c++17 -O2 -DNDEBUG -pthread -I$(BIN)/arke -o $@ $< $(BIN)/arke/*.cc \
		$$(pkg-config --cflags --libs grpc++ protobuf)

$(BIN)/broker-%: FORCE
	go build -o $@ ./$*
