package http3_test

import (
	"crypto/tls"
	"testing"
	"time"

	"google.golang.org/grpc/keepalive"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func TestConnectionDoesNotAgeDuringItsHandshake(t *testing.T) {
	t.Parallel()
	f := start(t, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 100 * time.Millisecond}))
	config := f.id.Client()
	config.VerifyConnection = func(tls.ConnectionState) error {
		time.Sleep(1500 * time.Millisecond) // This is longer than a drain gives a handshake.
		return nil
	}
	conn, err := godwit.NewClient(f.address, http3.WithTransport(config))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := callUnary(patient(t), echopb.NewEchoClient(conn)); err != nil {
		t.Error(err)
	}
}

func TestCallThatCrossesADrainSurvivesLostPackets(t *testing.T) {
	t.Parallel()
	f := start(t, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 500 * time.Millisecond}))
	path := newRelay(t, f.address)
	conn := f.connectTo(t, path.address)
	conn.Connect()
	eventually(t, "a connection", func() bool { return len(conn.Snapshot().Connections) > 0 })
	path.cut.Store(true)
	defer time.AfterFunc(3*time.Second, func() { path.cut.Store(false) }).Stop()
	if err := callUpload(patient(t), echopb.NewEchoClient(conn)); err != nil {
		t.Error(err)
	}
}
