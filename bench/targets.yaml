# What each suite has to show. `make publish` judges the results by it.
#
#   scenario     patterns, separated by "; "; the worst scenario that matches counts
#   of           the contestant; the default is Godwit
#   metric       the default is the scenario's own
#   against      makes the figure a ratio: times better than this contestant
#   relative-to  divides the figure by its value in this other scenario
#   no-worse     a ratio of at least 1, or no significant difference
headline:
  - {scenario: empty, against: grpc-go, at-least: 2.3}
  - {scenario: complex, against: grpc-go, at-least: 3.6}
  - {scenario: complex, against: ntex, at-least: 1.1}
  - {scenario: serial, against: grpc-go, at-least: 1.3}
  - {scenario: multiplexed, against: grpc-go, at-least: 4}
  - {scenario: crowd, against: grpc-go, at-least: 3}
  - {scenario: 8k, against: grpc-go, at-least: 1.5}
  - {scenario: 8k, against: ntex, at-least: 1}
  - {scenario: 128k, against: grpc-go, at-least: 1.3}
  - {scenario: 128k, against: ntex, at-least: 0.95}
  - {scenario: 1m, against: grpc-go, at-least: 1.3}
  - {scenario: 1m, against: ntex, at-least: 0.9}
  - {scenario: list, against: grpc-go, at-least: 4}
  - {scenario: list echoed, against: grpc-go, at-least: 2.2}
  - {name: "list echoed, with batch allocation", scenario: list echoed, of: Godwit batch, against: grpc-go, at-least: 2.8}
  - {scenario: ingest, against: grpc-go, at-least: 1.7}
  - {name: "ingest, with batch allocation", scenario: ingest, of: Godwit batch, against: grpc-go, at-least: 3}
  - {scenario: list with gzip, against: grpc-go, at-least: 2}
  - {scenario: production, against: grpc-go, at-least: 2.5}
  - {name: "production, with otelrpc", scenario: production, of: Godwit otelrpc, against: grpc-go, at-least: 3.3}
  - {scenario: client receiving the list, of: Godwit client, against: grpc-go client, at-least: 1.7}
  - {scenario: streaming, against: grpc-go, at-least: 1.5}
  - {scenario: stock client, against: grpc-go, at-least: 1.8}
  - {name: "allocations per call, with the two messages", scenario: empty, metric: allocations, at-most: 5}
  - {name: p99 at half load, scenario: latency, metric: p99, against: grpc-go tuned, no-worse: true}
  - {name: p99.9 at half load, scenario: latency, metric: p99.9, against: grpc-go tuned, no-worse: true}
  - {name: p99 with slow handlers, scenario: latency with slow handlers, metric: p99, against: grpc-go tuned, no-worse: true}
  - {name: p99.9 with slow handlers, scenario: latency with slow handlers, metric: p99.9, against: grpc-go tuned, no-worse: true}
  - {name: memory per idle connection, scenario: idle connections, against: grpc-go, at-least: 2.9}
  - {name: "ratio on two cores, to that on one", scenario: two cores, against: grpc-go, relative-to: complex, at-least: 0.8}

dropin:
  - {name: Serve, scenario: server, of: Serve, against: grpc-go, at-least: 2.8}
  - {name: Serve, scenario: server, of: Serve, against: NewServer, at-least: 0.9}
  - {name: Serve in production, scenario: production server, of: Serve, against: NewServer, at-least: 0.9}
  - {name: NewClientConn, scenario: client, of: NewClientConn, against: grpc-go, at-least: 2}
  - {name: NewClientConn, scenario: client, of: NewClientConn, against: NewClient, at-least: 0.9}

protocols:
  - {name: gRPC with every protocol on, scenario: gRPC, against: "Godwit, gRPC only", at-least: 0.95}
  - {scenario: Connect, against: connect-go, at-least: 5}
  - {scenario: gRPC-Web, against: connect-go, at-least: 5}
  - {scenario: Connect JSON, against: connect-go, at-least: 2.5}
  - {scenario: gRPC-Web JSON, against: connect-go, at-least: 2.5}
  - {scenario: Connect HTTP/1.1, against: connect-go, no-worse: true}
  - {scenario: Twirp HTTP/1.1, against: Twirp, no-worse: true}
  - {name: as an http.Handler, scenario: "*", of: Godwit as http.Handler, against: connect-go, no-worse: true}
  - {name: "as an http.Handler, Twirp", scenario: Twirp HTTP/1.1, of: Godwit as http.Handler, against: Twirp, no-worse: true}
  - {scenario: REST GET, of: Godwit REST, against: grpc-gateway, at-least: 4}
  - {scenario: REST POST, of: Godwit REST, against: grpc-gateway, at-least: 4}
  - {name: REST against vanguard, scenario: REST*, of: Godwit REST, against: vanguard, at-least: 1}
  - {scenario: ordinary route, against: net/http, no-worse: true}

client:
  - {scenario: empty, of: Godwit client, against: grpc-go, at-least: 2}
  - {scenario: complex, of: Godwit client, against: grpc-go, at-least: 2}
  - {scenario: 1m, of: Godwit client, against: grpc-go, at-least: 1.3}
  - {scenario: round trip, against: grpc-go, at-least: 1.25}
  - {scenario: distant stream, against: grpc-go, no-worse: true}

buffer-reuse:
  - {name: calls per second, scenario: 8k, against: grpc-go, at-least: 1.7}
  - {name: fewer allocations, scenario: 8k, metric: allocations, against: grpc-go, at-least: 4}
  - {name: "bytes allocated: two payloads of 8 KiB, and 15%", scenario: 8k, metric: allocated-bytes, at-most: 18841}

frpc:
  - {name: "lean, 32 B, 1,024 x 10", scenario: 32 B x 10 connections=1024, of: Godwit lean, against: Twirp, at-least: 7}
  - {name: "lean, 32 B, 1,024 x 10", scenario: 32 B x 10 connections=1024, of: Godwit lean, against: grpc-go, at-least: 4}
  - {name: "lean, every row", scenario: "*", of: Godwit lean, against: drpc, at-least: 1}
  - {name: "lean, 128 KB and 1 MB", scenario: large*, of: Godwit lean, against: grpc-go, at-least: 1.3}
  - {name: "lean, 128 KB and 1 MB", scenario: large*, of: Godwit lean, against: Twirp, at-least: 1}
  - {name: "HTTP/2, CPU per call from 1,024 to 8,192 connections", scenario: &many 32 B x 1 connections=8192, relative-to: &few 32 B x 1 connections=1024, at-most: 1.3}
  - {name: "lean, CPU per call from 1,024 to 8,192 connections", scenario: *many, of: Godwit lean, relative-to: *few, at-most: 1.3}
  - {name: "HTTP/2, peak memory from 1,024 to 8,192 connections", scenario: *many, metric: memory, relative-to: *few, at-most: 8}
  - {name: "lean, peak memory from 1,024 to 8,192 connections", scenario: *many, metric: memory, of: Godwit lean, relative-to: *few, at-most: 8}

frpc-scale:
  - {name: "lean, every row", scenario: "*", of: Godwit lean, against: drpc, at-least: 1}
  - {name: "lean, 128 KB and 1 MB", scenario: large*, of: Godwit lean, against: grpc-go, at-least: 1.3}
  - {name: "lean, 128 KB and 1 MB", scenario: large*, of: Godwit lean, against: Twirp, at-least: 1}
