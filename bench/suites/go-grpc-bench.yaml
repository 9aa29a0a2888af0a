# The go-grpc-bench study: 50 workers on 20 connections, with and without
# vtprotobuf. Rounds are timed; for the study's 100,000 calls a round, add
# `total: 101000, skipFirst: 1000` to the load below.
dir: ..
rounds: 5
warmup: 200ms
duration: 500ms
profile: 2s
load: {insecure: true, connections: 20, concurrency: 50}

x-complex: &complex
  proto: ../internal/demo/flexpb/flex.proto
  call: flex.FlexService/NormalRPC
  data-file: suites/complex.json
x-empty: &empty
  proto: ../internal/demo/flexpb/flex.proto
  call: flex.FlexService/NormalRPC

contestants:
  - name: grpc-go
    build: make bin/grpcgo
    start: bin/grpcgo serve --listen ${address} --pprof ${pprof}
  - name: Godwit
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof}
  - name: connect-go
    build: make bin/connectgo
    start: bin/connectgo serve --listen ${address} --pprof ${pprof}
  - name: ServeHTTP
    build: make bin/grpcgo
    start: bin/grpcgo serve --listen ${address} --pprof ${pprof} --servehttp
  - name: grpc-go + vt
    build: make bin/grpcgo-vt
    start: bin/grpcgo-vt serve --listen ${address} --pprof ${pprof}
  - name: connect-go + vt
    build: make bin/connectgo-vt
    start: bin/connectgo-vt serve --listen ${address} --pprof ${pprof}
  - name: ServeHTTP + vt
    build: make bin/grpcgo-vt
    start: bin/grpcgo-vt serve --listen ${address} --pprof ${pprof} --servehttp

scenarios:
  - name: empty
    load: *empty
  - name: complex
    load: *complex
