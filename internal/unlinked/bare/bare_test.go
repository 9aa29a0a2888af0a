// Package bare_test is a test binary of its own, because it must be one that
// lacks package descriptorpb, as a small server does.
package bare_test

import (
	"testing"

	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/unlinked"
)

func TestIdempotencyIsReadWithoutPackageDescriptorpb(t *testing.T) {
	if _, err := protoregistry.GlobalFiles.FindFileByPath("google/protobuf/descriptor.proto"); err == nil {
		t.Fatal("something in this test binary imports descriptorpb")
	}
	methods := echopb.File_echopb_echo_proto.Services().ByName("Echo").Methods()
	if !unlinked.NoSideEffects(methods.ByName("Get")) {
		t.Error("Get has side effects; has protobuf moved a generated file's bytes?")
	}
	if unlinked.NoSideEffects(methods.ByName("Unary")) {
		t.Error("Unary has no side effects")
	}
}
