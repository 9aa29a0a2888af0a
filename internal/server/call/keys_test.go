package call

import "testing"

// Calls work without the keys, but each then builds metadata that few read.
func TestGRPCKeysAreLearned(t *testing.T) {
	if !grpcKeys.known {
		t.Error("grpc-go no longer finds a call's metadata and stream by one key each")
	}
}
