package h2

import (
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/mux"
	"github.com/godwit/godwit/internal/worker"
)

// bulky answers with n bytes for the path "/bulk", and with a bare head otherwise.
type bulky int

func (n bulky) ServeStream(s stream.Server) {
	if s.Request().Path == "/bulk" {
		data := buffer.Get(int(n))
		data.Extend(int(n))
		_ = s.Send(stream.Batch{Data: data})
	}
	_ = s.Send(stream.Batch{Head: &stream.Head{Status: 200}, End: true})
}

// A client that takes no header at all has every call reset by its handler.
func TestUnreadResetsFromHandlersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		pool := worker.NewPool()
		defer pool.Close()
		server := mux.NewServer(Name, near, &mux.Config{}, stream.Link{}, bulky(16<<10), pool)
		Start(&server.Conn)
		go server.Read(nil, func(error) {})

		client, settings, out := format.NewFramer(true), mux.NoSettings, buffer.Get(0)
		settings.MaxHeaderList, settings.StreamWindow = 0, mux.MaxWindow
		client.Hello(out)
		client.Settings(out, settings)
		client.WindowUpdate(out, 0, 1<<30)
		id := uint32(1)
		call := func(path string, times int) {
			for head := (&stream.Head{Method: "POST", Scheme: "http", Path: path}); times > 0; times, id = times-1, id+2 {
				client.Begin(out, &mux.Part{Stream: id, Head: head, End: true})
			}
			_, _ = far.Write(out.Bytes())
			out.Truncate(0)
			synctest.Wait()
		}
		call("/bulk", 64) // fills the queue sooner than resets would
		for range 12 {
			call("/", 1000)
		}
		if stats := server.Stats(); !strings.Contains(stats.GoAwaySent, "ENHANCE_YOUR_CALM") {
			t.Errorf("%d resets are queued, and the connection goes on", stats.ResetsSent)
		}
		_ = far.Close()
		<-server.Done()
	})
}
