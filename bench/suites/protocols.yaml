# Server CPU per call on each protocol, with the complex message. The REST rows get an
# order by its path and a query, and post the list message.
dir: ..
rounds: 5
warmup: 200ms
duration: 500ms
profile: 0s
generator: h2load

x-complex: &complex
  proto: ../internal/demo/flexpb/flex.proto
  call: flex.FlexService/NormalRPC
  data-file: suites/complex.json

load: {<<: *complex, insecure: true, connections: 20, concurrency: 60}

contestants:
  - name: connect-go
    build: make bin/connectgo
    start: bin/connectgo serve --listen ${address} --pprof ${pprof}
  - name: Godwit
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof} --all
  - name: Godwit, gRPC only
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof}
  - name: Twirp
    build: make bin/twirp
    start: bin/twirp serve --listen ${address} --pprof ${pprof}
  - name: net/http
    build: make bin/connectgo
    start: bin/connectgo serve --listen ${address} --pprof ${pprof}
  - name: Godwit as http.Handler
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof} --all --servehttp
  - name: Godwit HTTP/2
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof} --tls
    client: bin/godwit call --address ${address} --tls
  - name: Godwit HTTP/3
    build: make bin/godwit
    start: bin/godwit serve --listen ${address} --pprof ${pprof} --tls --http3
    client: bin/godwit call --address ${address} --tls --http3
  - name: grpc-gateway
    build: make bin/gateway
    start: bin/gateway serve --listen ${address} --pprof ${pprof}
  - name: grpc-gateway without gRPC
    build: make bin/gateway
    start: bin/gateway serve --listen ${address} --pprof ${pprof} --direct
  - name: vanguard
    build: make bin/vanguard
    start: bin/vanguard serve --listen ${address} --pprof ${pprof}
  - name: Godwit REST
    build: make bin/godwitrest
    start: bin/godwitrest serve --listen ${address} --pprof ${pprof}

x-rest: &rest
  contestants: [grpc-gateway, Godwit REST, vanguard, grpc-gateway without gRPC]
  generator: client
  client: >-
    bin/restcall call --call rest --address ${address} --concurrency ${concurrency}
    --warmup ${warmup} --duration ${duration}

x-client: &client >-
  --call ${call} --request ${request} --connections ${connections} --concurrency ${concurrency}
  --warmup ${warmup} --duration ${duration}

scenarios:
  - name: gRPC
    contestants: ["Godwit, gRPC only", Godwit]
    rounds: 12 # the question is a difference of 5%
  - name: Connect
    contestants: [connect-go, Godwit, Godwit as http.Handler]
    rounds: 8
    load: {protocol: connect}
  - name: Connect JSON
    contestants: [connect-go, Godwit]
    load: {protocol: connect, codec: json}
  - name: gRPC-Web
    contestants: [connect-go, Godwit, Godwit as http.Handler]
    rounds: 8
    load: {protocol: grpc-web}
  - name: gRPC-Web JSON
    contestants: [connect-go, Godwit]
    load: {protocol: grpc-web, codec: json}
  - name: gRPC through net/http
    contestants: [connect-go, Godwit as http.Handler]
    rounds: 8
  - name: Connect HTTP/1.1
    contestants: [connect-go, Godwit, Godwit as http.Handler]
    rounds: 8
    load: {protocol: connect, http: "1.1", connections: 60}
  - name: Twirp HTTP/1.1
    contestants: [Twirp, Godwit, Godwit as http.Handler]
    rounds: 8
    load: {protocol: twirp, http: "1.1", connections: 60}
  - name: REST GET
    <<: *rest
  - name: REST POST
    <<: *rest
    client-args: --post
    duration: 1s # so that the 60 calls in flight at either end are a small share
  - name: ordinary route
    # A Twirp request is a plain POST, and under /route a plain handler returns its body.
    contestants: [net/http, Godwit]
    load: {protocol: twirp, twirp-prefix: /route}
  - name: warm connections
    contestants: [Godwit HTTP/2, Godwit HTTP/3]
    generator: client
    client-args: *client
  - name: new connections
    contestants: [Godwit HTTP/2, Godwit HTTP/3]
    generator: client
    client-args: --redial --call ${call} --request ${request} --warmup ${warmup} --duration ${duration}
    metric: p50
    load: {connections: 1, concurrency: 1}
