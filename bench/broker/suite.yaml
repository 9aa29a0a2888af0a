# The broker proxy on each gRPC stack, called by a stock grpc-go client whose
# workers share one connection. Tracing is off. Messages are 256 bytes,
# persistent, and confirmed into a quorum queue; RabbitMQ is not pinned.
rounds: 5
warmup: 200ms
duration: 600ms
profile: 0s
generator: client

x-build: &build make ../bin/broker-proxy ../bin/broker-client
x-client: &client >-
  ../bin/broker-client --address ${address}
  --concurrency ${concurrency} --warmup ${warmup} --duration ${duration}
x-workers: &workers {concurrency: [1, 10, 100]}

contestants:
  - name: grpc-go
    build: *build
    start: ../bin/broker-proxy --stack grpc-go --port ${port} --pprof ${pprof} --otel-sdk-disabled
    client: *client
  - name: grpc-go tuned
    build: *build
    start: ../bin/broker-proxy --stack grpc-go-tuned --port ${port} --pprof ${pprof} --otel-sdk-disabled
    client: *client
  - name: Godwit
    build: *build
    start: ../bin/broker-proxy --stack godwit --port ${port} --pprof ${pprof} --otel-sdk-disabled
    client: *client
  # The same proxy, called by Godwit's client.
  - name: Godwit both ends
    build: *build
    start: ../bin/broker-proxy --stack godwit --port ${port} --pprof ${pprof} --otel-sdk-disabled
    client: >-
      ../bin/broker-client --godwit --address ${address}
      --concurrency ${concurrency} --warmup ${warmup} --duration ${duration}
  - name: gRPC C++
    build: make ../bin/broker-healthz ../bin/broker-client
    start: ../bin/broker-healthz ${address}
    client: *client
  - name: direct AMQP
    build: make ../bin/broker-client
    client: ../bin/broker-client --concurrency ${concurrency} --warmup ${warmup} --duration ${duration}

scenarios:
  # Connect on a connection that has already connected.
  - name: Connect
    contestants: [grpc-go, grpc-go tuned, Godwit]
    client-args: --scenario connect
    sweep: *workers
  # A whole call: the greeting, one check and its answer, and the end.
  - name: Check
    contestants: &health [grpc-go, grpc-go tuned, gRPC C++, Godwit]
    client-args: --scenario check
    sweep: *workers
  # One check and its answer, on a call that stays open.
  - name: heartbeat
    contestants: *health
    client-args: --scenario heartbeat
    sweep: *workers
  - name: PublishOne
    contestants: [direct AMQP, grpc-go, Godwit, Godwit both ends]
    metric: rate
    client-args: --scenario publish-one
    sweep: *workers
  # A Publish call per worker, with 1,000 messages unconfirmed in all.
  - name: Publish
    contestants: [direct AMQP, grpc-go, Godwit]
    metric: rate
    duration: 1s
    client-args: --scenario publish
    sweep: *workers
