# The two drop-in forms, beside grpc-go and Godwit's native API. The forms are
# meant to be level with that API, so this is a close contest with more rounds.
dir: ..
rounds: 11
warmup: 200ms
duration: 500ms
profile: 0s
generator: h2load
load: {insecure: true, connections: 20, concurrency: 60}

x-complex: &complex
  proto: ../internal/demo/flexpb/flex.proto
  call: flex.FlexService/NormalRPC
  data-file: suites/complex.json

contestants:
  - name: grpc-go
    build: make bin/grpcgo
    start: &stock bin/grpcgo serve --listen ${address} --pprof ${pprof}
    client: bin/grpcgo call --address ${address}
  - name: NewServer
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof}
  - name: Serve
    build: make bin/dropin
    start: bin/dropin serve --listen ${address} --pprof ${pprof}
  - name: NewClient
    build: make bin/grpcgo bin/godwit
    binary: bin/godwit
    start: *stock
    client: bin/godwit call --address ${address}
  - name: NewClientConn
    build: make bin/grpcgo bin/dropin
    binary: bin/dropin
    start: *stock
    client: bin/dropin call --address ${address}

scenarios:
  - name: server
    contestants: &servers [grpc-go, NewServer, Serve]
    load: *complex
  - name: production server
    contestants: *servers
    args: --tls --production
    generator: client
    client: >-
      bin/replay --tls --production --address ${address} --call ${call} --request ${request}
      --connections ${connections} --concurrency ${concurrency} --warmup ${warmup} --duration ${duration}
    load: *complex
  - name: client
    contestants: [grpc-go, NewClient, NewClientConn]
    generator: client
    metric: client-cpu
    client-args: >-
      --call ${call} --request ${request} --connections ${connections} --concurrency ${concurrency}
      --warmup ${warmup} --duration ${duration}
    load: *complex
