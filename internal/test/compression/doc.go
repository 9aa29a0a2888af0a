// Package compression tests package compress end to end, in every protocol and
// beside stock grpc-go. Its subdirectories are programs that set up gzip or zstd
// in a way of their own.
package compression
