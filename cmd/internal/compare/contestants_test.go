package compare

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// TestMain lets this binary play the generator and the contestants.
func TestMain(m *testing.M) {
	switch args := append(os.Args[1:], ""); args[0] {
	case "generate":
		if err := Generate(context.Background(), args[1], os.Stdin, os.Stdout, os.Stderr); err != nil {
			log.Fatal(err)
		}
	case "serve":
		log.Fatal(serveAs(args[1], args[2], args[3]))
	default:
		// The race detector would hold each of them for a second as it exits.
		if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
			log.Fatal(err)
		}
		goleak.VerifyTestMain(m)
	}
}

var ballast [8 << 20]byte

func extraWork() { sha256.Sum256(ballast[:]) }

// serveAs runs grpc-go with one kind of behaviour.
func serveAs(kind, address, pprofAddress string) error {
	if pprofAddress != "" {
		listener, err := net.Listen("tcp", pprofAddress)
		if err != nil {
			return err
		}
		go func() { log.Fatal(http.Serve(listener, nil)) }()
	}
	var calls atomic.Int64
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		first := calls.Add(1) == 1
		switch {
		case kind == "slow":
			extraWork()
		case kind == "different":
			return &echopb.Message{Text: "something else"}, nil
		case kind == "emptying" && !first:
			return new(echopb.Message), nil
		case kind == "garbling" && !first:
			return &echopb.Message{Text: "olleh"}, nil
		case kind == "stamping":
			return &echopb.Message{Text: time.Now().String()}, nil
		case kind == "refusing", kind == "tiring" && !first:
			return nil, status.Error(codes.ResourceExhausted, "no room")
		case kind == "dying":
			log.Fatal("last words")
		}
		return handler(ctx, request)
	}))
	demo.Register(server)
	reflection.Register(server)
	if kind == "deaf" {
		fmt.Println("still loading")
		time.Sleep(time.Hour)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return server.Serve(listener)
}
