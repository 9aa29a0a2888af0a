package socket

import (
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestUserTimeoutOutlastsSeveralTCPProbes(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, timeout := range []int{1, 9, 10, 15, 20, 31, 120} {
		conn, err := net.Dial("tcp", listener.Addr().String()) // Go probes after 15 seconds, 15 apart.
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if err := SetUserTimeout(conn, time.Duration(timeout)*time.Second, 2*time.Hour); err != nil {
			t.Fatal(err)
		}
		get := func(level, name int) (value int) {
			err := controlTCP(conn, func(fd int) (err error) {
				value, err = unix.GetsockoptInt(fd, level, name)
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
			return value
		}
		if got := get(unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT); got != 1000*timeout {
			t.Errorf("the user timeout is %d ms, want %d s", got, timeout)
		}
		probing := get(unix.SOL_SOCKET, unix.SO_KEEPALIVE) != 0
		probes := (timeout - get(unix.IPPROTO_TCP, unix.TCP_KEEPIDLE)) / get(unix.IPPROTO_TCP, unix.TCP_KEEPINTVL)
		if probing != (timeout >= leastProbedTimeout) || probing && probes < probesInTimeout {
			t.Errorf("in a timeout of %d s, probing is %t and %d probes fit", timeout, probing, probes)
		}
	}
}
