# Server CPU per call, beside grpc-go's.
dir: ..
rounds: 5
warmup: 200ms
duration: 500ms
profile: 0s # except where a scenario says; --profile 3s profiles them all
generator: h2load
load: {insecure: true, connections: 20, concurrency: 60}

x-complex: &complex
  proto: ../internal/demo/flexpb/flex.proto
  call: flex.FlexService/NormalRPC
  data-file: suites/complex.json
x-empty: &empty
  proto: ../internal/demo/flexpb/flex.proto
  call: flex.FlexService/NormalRPC
x-echo: &echo
  proto: ../internal/demo/echopb/echo.proto
  call: godwit.echo.v1.Echo/Unary
  data: {payload: "${bytes}"}
x-replay: &replay
  generator: client
  client: >-
    bin/replay --address ${address} --call ${call} --connections ${connections} --concurrency ${concurrency}
    --warmup ${warmup} --duration ${duration}
x-everyone: &everyone [grpc-go, Godwit, grpc-go tuned, ServeHTTP, connect-go, gRPC C++, tonic, ntex]
x-pair: &pair [grpc-go, Godwit]
x-finalists: &finalists [grpc-go, Godwit, grpc-go tuned]

contestants:
  - name: grpc-go
    build: make bin/grpcgo
    start: bin/grpcgo serve --listen ${address} --pprof ${pprof}
  - name: Godwit
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof}
  - name: Godwit batch
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof} --batch
  - name: Godwit otelrpc
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof} --otelrpc
  - name: grpc-go tuned
    build: make bin/grpcgo
    start: bin/grpcgo serve --listen ${address} --pprof ${pprof} --tuned
  - name: ServeHTTP
    build: make bin/grpcgo
    start: bin/grpcgo serve --listen ${address} --pprof ${pprof} --servehttp
  - name: connect-go
    build: make bin/connectgo
    start: bin/connectgo serve --listen ${address} --pprof ${pprof}
  - name: gRPC C++
    build: make bin/grpccpp
    start: bin/grpccpp ${address}
  # A build that exits with 77 is shown as not run.
  - name: tonic
    build: cargo --version && protoc --version || exit 77; make bin/tonic
    start: bin/tonic ${address} bin/pages
  - name: ntex
    build: rustup run nightly cargo --version && protoc --version || exit 77; make bin/ntex
    start: bin/ntex ${address} bin/pages
  # These call the faster server, since a client that waits pays for being woken.
  - name: grpc-go client
    build: make bin/godwit bin/grpcgo
    binary: bin/grpcgo
    start: &fast bin/godwit serve --listen ${address}
    client: bin/grpcgo call --address ${address}
  - name: Godwit client
    build: make bin/godwit
    start: *fast
    client: bin/godwit call --address ${address}
  - name: Godwit client batch
    build: make bin/godwit
    start: *fast
    client: bin/godwit call --address ${address} --batch

scenarios:
  - name: empty
    contestants: *everyone
    load: *empty
  - name: complex
    contestants: *everyone
    profile: 5s
    load: *complex
  - name: serial
    contestants: *everyone
    load: {<<: *empty, connections: 1, concurrency: 1}
  - name: multiplexed
    contestants: *everyone
    load: {<<: *empty, connections: 1, concurrency: 64}
  - name: crowd
    contestants: *everyone
    # With 10,240 calls in flight, a window must hold several waves of them.
    warmup: 1s
    duration: 2s
    load: {<<: *echo, connections: 1024, concurrency: 10240}
    sweep: {size: 32}
  - name: 8k
    contestants: *everyone
    load: {<<: *echo, connections: 1, concurrency: 6}
    sweep: {size: 8KiB}
  - name: 128k
    contestants: *everyone
    load: {<<: *echo, connections: 4, concurrency: 8}
    sweep: {size: 128KiB}
  - name: 1m
    contestants: *everyone
    profile: 2s
    load: {<<: *echo, connections: 2, concurrency: 4}
    sweep: {size: 1MiB}

  - name: list
    <<: *replay
    contestants: [grpc-go, Godwit, tonic, ntex]
    load: {call: shop.v1.Orders/List}
  - name: list echoed
    <<: *replay
    duration: &long 1s # so that the 60 calls in flight at either end are a small share
    contestants: [grpc-go, Godwit, Godwit batch, tonic, ntex]
    load: {call: shop.v1.Orders/Echo}
  - name: ingest
    <<: *replay
    duration: *long
    contestants: [grpc-go, Godwit, Godwit batch]
    load: {call: opentelemetry.proto.collector.trace.v1.TraceService/Export}
  - name: list with gzip
    <<: *replay
    duration: *long
    contestants: *pair
    client-args: --compression gzip
    load: {call: shop.v1.Orders/List}
  - name: production
    <<: *replay
    contestants: [grpc-go, Godwit, Godwit otelrpc, grpc-go tuned]
    args: --tls --production
    client-args: --tls --production --request ${request}
    load: *complex
  - name: serial over TLS
    contestants: *pair
    args: --tls
    load: {<<: *empty, insecure: false, skipTLS: true, connections: 1, concurrency: 1}
  - name: client receiving the list
    contestants: [grpc-go client, Godwit client, Godwit client batch]
    generator: client
    metric: client-cpu
    client-args: >-
      --call ${call} --connections ${connections} --concurrency ${concurrency}
      --warmup ${warmup} --duration ${duration}
    load: {call: shop.v1.Orders/List}

  - name: streaming
    # One call is a stream of 100 messages each way.
    contestants: *finalists
    generator: load
    load: {<<: *echo, call: godwit.echo.v1.Echo/Bidi, stream-call-count: 100, timeout: 0}
    sweep: {size: 32}
  - name: stock client
    contestants: *finalists
    client: >-
      bin/grpcgo call --address ${address} --call ${call} --request ${request}
      --connections ${connections} --concurrency ${concurrency} --warmup ${warmup} --duration ${duration}
    load: *complex
  - name: two cores
    contestants: *finalists
    cores: 2
    load: *complex
  - name: latency
    contestants: *finalists
    generator: load
    rate: 50%
    duration: 2s
    load: {<<: *complex, concurrency: 200, timeout: 0}
  - name: latency with slow handlers
    contestants: *finalists
    generator: load
    rate: 50%
    duration: 2s
    args: --block-every 100
    load: {<<: *complex, concurrency: 200, timeout: 0}
  - name: idle connections
    contestants: *finalists
    metric: memory-per-connection
    args: --collect
    duration: 3s
    client: >-
      bin/grpcgo call --idle --address ${address}
      --connections ${connections} --concurrency ${concurrency} --duration ${duration}
    load: {connections: 4000, concurrency: 4000}
