package wire

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/test/fixture"
)

// A lateListener accepts nothing until a stop first touches it.
type lateListener struct {
	*net.TCPListener
	entered, touched chan struct{}
	enter, touch     sync.Once
}

func (l *lateListener) Accept() (net.Conn, error) {
	l.enter.Do(func() { close(l.entered) })
	<-l.touched
	return l.TCPListener.Accept()
}

func (l *lateListener) SetDeadline(deadline time.Time) error {
	defer l.touch.Do(func() { close(l.touched) })
	return l.TCPListener.SetDeadline(deadline)
}

func (l *lateListener) Close() error {
	defer l.touch.Do(func() { close(l.touched) })
	return l.TCPListener.Close()
}

func TestGracefulStopServesTheListenersBacklog(t *testing.T) {
	connect := godwit.Protocols(godwit.Connect)
	native, stock := godwit.NewServer(connect), grpc.NewServer()
	demo.Register(native)
	demo.Register(stock)
	for name, c := range map[string]struct {
		serve func(net.Listener) error
		stop  func()
	}{
		"NewServer": {native.Serve, native.GracefulStop},
		"Serve":     {func(l net.Listener) error { return godwit.Serve(stock, l, connect) }, stock.GracefulStop},
	} {
		t.Run(name, func(t *testing.T) {
			l := &lateListener{TCPListener: fixture.Listen(t).(*net.TCPListener), entered: make(chan struct{}), touched: make(chan struct{})}
			served := make(chan error, 1)
			go func() { served <- c.serve(l) }()
			<-l.entered
			var waiting []net.Conn
			for range 5 {
				conn, err := net.Dial("tcp", l.Addr().String())
				fixture.OK(t, err)
				_, err = io.WriteString(conn, "POST /godwit.echo.v1.Echo/Unary HTTP/1.1\r\nHost: x\r\nContent-Type: application/proto\r\nContent-Length: 0\r\n\r\n")
				fixture.OK(t, err)
				waiting = append(waiting, conn)
			}
			var stopping sync.WaitGroup
			stopping.Go(c.stop)
			for i, conn := range waiting {
				response, err := http.ReadResponse(bufio.NewReader(conn), nil)
				if err != nil || response.StatusCode != http.StatusOK {
					t.Errorf("request %d got %v, %v", i, response, err)
				}
				_ = conn.Close()
			}
			stopping.Wait()
			fixture.OK(t, <-served)
		})
	}
}
