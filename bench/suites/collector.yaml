# What fewer collections give each Go stack, in the headline rows with most garbage.
dir: ..
rounds: 5
warmup: 200ms
duration: 500ms
profile: 0s
generator: h2load

x-echo: &echo
  insecure: true
  proto: ../internal/demo/echopb/echo.proto
  call: godwit.echo.v1.Echo/Unary
  data: {payload: "${bytes}"}

contestants:
  - name: grpc-go
    build: make bin/grpcgo
    start: bin/grpcgo serve --listen ${address}
  - name: grpc-go, GOGC=800
    build: make bin/grpcgo
    binary: bin/grpcgo
    start: env GOGC=800 bin/grpcgo serve --listen ${address}
  - name: Godwit
    build: make bin/godwit
    start: bin/godwit serve --listen ${address}
  - name: Godwit, GOGC=800
    build: make bin/godwit
    binary: bin/godwit
    start: env GOGC=800 bin/godwit serve --listen ${address}

scenarios:
  - name: 128k
    load: {<<: *echo, connections: 4, concurrency: 8}
    sweep: {size: 128KiB}
  - name: 1m
    load: {<<: *echo, connections: 2, concurrency: 4}
    sweep: {size: 1MiB}
  - name: ingest
    generator: client
    duration: 1s
    client: >-
      bin/replay --address ${address} --call ${call} --connections ${connections} --concurrency ${concurrency}
      --warmup ${warmup} --duration ${duration}
    load: {insecure: true, connections: 20, concurrency: 60, call: opentelemetry.proto.collector.trace.v1.TraceService/Export}
