package main

import (
	"strings"
	"testing"

	"github.com/godwit/godwit"
)

func TestLibraryErrorNamesTheProgramOnce(t *testing.T) {
	_, err := godwit.NewClient("127.0.0.1:0", godwit.WithHTTP1())
	if err == nil {
		t.Fatal("a client was made for gRPC on HTTP/1.1")
	}
	if line := errorLine(err); !strings.HasPrefix(line, "godwit: WithHTTP1: ") {
		t.Errorf("the line is %q", line)
	}
}
