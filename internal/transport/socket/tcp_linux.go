package socket

import (
	"errors"
	"math"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// probesInTimeout is how many TCP probes are sent before a user timeout ends,
	// which takes at least a second for each.
	probesInTimeout = 5
	// A shorter user timeout, in seconds, would need an idle connection to be
	// probed all the time.
	leastProbedTimeout = 2 * probesInTimeout
	// maxUnsent is what LimitUnsent leaves to the kernel.
	maxUnsent = 128 << 10
)

// controlTCP runs f on the descriptor of a TCP connection, and ignores any other kind.
func controlTCP(c net.Conn, f func(fd int) error) error {
	if secure, ok := c.(interface{ NetConn() net.Conn }); ok {
		c = secure.NetConn()
	}
	if f, ok := c.(*filter); ok {
		c = f.Conn
	}
	tcp, ok := plain(c).(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	if err := raw.Control(func(fd uintptr) { failure = f(int(fd)) }); err != nil {
		return err
	}
	return os.NewSyscallError("socket option", failure)
}

// SetUserTimeout makes the kernel drop a TCP connection whose sent bytes stay
// unacknowledged for timeout. pingPeriod is the silence after which its owner pings.
func SetUserTimeout(c net.Conn, timeout, pingPeriod time.Duration) error {
	return controlTCP(c, func(fd int) error {
		milliseconds := int(min(timeout.Milliseconds(), math.MaxInt32))
		if err := unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, milliseconds); err != nil {
			return err
		}
		return fitProbes(fd, milliseconds/1000, pingPeriod)
	})
}

// fitProbes keeps one lost TCP probe from ending a connection. With a user timeout
// the kernel no longer counts probes: it gives up when one is unanswered and the
// silence has lasted that long. Go's default sends only one in 20 seconds.
func fitProbes(fd, timeout int, pingPeriod time.Duration) error {
	idle, idleErr := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE)
	interval, intervalErr := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL)
	if err := errors.Join(idleErr, intervalErr); err != nil {
		return err
	}
	pingsComeFirst := pingPeriod < time.Duration(idle)*time.Second
	enoughFit := idle+probesInTimeout*interval <= timeout
	switch {
	case timeout <= 0 || pingsComeFirst || enoughFit:
		return nil
	case timeout < leastProbedTimeout:
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 0)
	}
	idle = min(idle, timeout-probesInTimeout)
	interval = min(interval, (timeout-idle)/probesInTimeout)
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, idle),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, interval),
	)
}

// LimitUnsent keeps the kernel from queueing megabytes that it cannot send yet. A
// write to a slow client then returns in small steps, and so shows that it moves.
func LimitUnsent(c net.Conn) error {
	return controlTCP(c, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent)
	})
}

// Delivery returns zeros where the kernel cannot be asked.
func (c Socket) Delivery() Delivery {
	var d Delivery
	_ = controlTCP(c.Conn, func(fd int) error { // A closed socket has nothing to deliver.
		info, infoErr := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		waiting, waitingErr := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		if err := errors.Join(infoErr, waitingErr); err != nil {
			return err
		}
		d = Delivery{Acknowledged: int64(info.Bytes_acked), Waiting: int64(waiting)}
		return nil
	})
	return d
}

// HasInput reports whether the kernel has something that a read would return at once.
// On a busy machine, a reader's deadline can pass before it has been woken for that.
func HasInput(c net.Conn) bool { return isReady(c, unix.POLLIN) }

// PeerHasClosed reports whether the kernel has the peer's end, which no read may have met yet.
func PeerHasClosed(c net.Conn) bool { return isReady(c, unix.POLLRDHUP) }

func isReady(c net.Conn, events int16) bool {
	descriptors := []unix.PollFd{{Events: events}}
	_ = controlTCP(c, func(fd int) error { // A socket that cannot be asked is not ready.
		descriptors[0].Fd = int32(fd)
		_, err := unix.Poll(descriptors, 0)
		return err
	})
	return descriptors[0].Revents&events != 0
}
