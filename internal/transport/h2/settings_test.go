package h2

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/mux"
)

func TestWindowMayChangeOftenButNotWithoutEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		client := mux.NewClient(Name, near, &mux.Config{})
		Start(&client.Conn)
		go func() { _ = client.Greet(context.Background()) }()
		for range 1024 {
			if _, err := client.Open(t.Context(), stream.Batch{Head: &stream.Head{Method: "POST"}}); err != nil {
				t.Fatal(err)
			}
		}
		server, settings := new(framer), mux.NoSettings
		change := func(times int) {
			out := buffer.Get(0)
			for range times {
				settings.StreamWindow++
				server.Settings(out, settings)
			}
			_, _ = far.Write(out.Bytes())
			time.Sleep(2 * time.Second)
		}
		change(1024)
		if change(1024); client.Err() != nil {
			t.Errorf("at the limit: %v", client.Err())
		}
		if change(1025); !strings.Contains(client.Stats().GoAwaySent, "ENHANCE_YOUR_CALM") {
			t.Errorf("above the limit: %v", client.Err())
		}
		client.Abort(io.EOF)
	})
}
