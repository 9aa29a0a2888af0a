module github.com/godwit/godwit/conformance/codec

go 1.26.0

replace (
	github.com/godwit/godwit => ../../
	google.golang.org/protobuf/godwitschemas => ./schemas
)

require (
	github.com/godwit/godwit v0.0.0-00010101000000-000000000000
	google.golang.org/protobuf v1.36.11
	google.golang.org/protobuf/godwitschemas v0.0.0-00010101000000-000000000000
)
