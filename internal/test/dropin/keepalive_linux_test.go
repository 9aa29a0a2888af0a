package dropin

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/godwit/godwit/internal/test/fixture"
)

func TestTCPKeepaliveIsOnWithTheSystemsTiming(t *testing.T) {
	options := func(conn net.Conn) (values [4]int) {
		raw, _ := conn.(*net.TCPConn).SyscallConn()
		_ = raw.Control(func(fd uintptr) {
			values[0], _ = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE)
			for i, option := range []int{unix.TCP_KEEPIDLE, unix.TCP_KEEPINTVL, unix.TCP_KEEPCNT} {
				values[i+1], _ = unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, option)
			}
		})
		return values
	}
	l := fixture.Listen(t)
	defer l.Close()
	untouched, err := (&net.Dialer{KeepAlive: -1}).Dial("tcp", l.Addr().String())
	fixture.OK(t, err)
	defer untouched.Close()
	want := options(untouched)
	want[0] = 1

	onEveryClient(t, func(t *testing.T, open opener) {
		found := make(chan [4]int, 1)
		fixture.OK(t, echo(fixture.Context(t), open(t, stockTarget(t), clientSetup{creds: shaking(func(raw net.Conn) (net.Conn, error) {
			found <- options(raw)
			return raw, nil
		})})))
		equal(t, "on, idle time, interval and count", <-found, want)
	})
}
