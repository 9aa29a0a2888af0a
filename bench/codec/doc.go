// Package codec has the benchmarks of the protobuf codec alone, on schemas of
// several kinds. Run them with "go test -bench . -cpu 1 ./codec".
package codec
