package runner

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleeper sleeps precisely. An idle Go process waits in epoll, whose timeout
// is in whole milliseconds, so time.Sleep would make calls up to a millisecond
// late and charge that to the server. A timerfd ends the wait on time.
type sleeper struct {
	fd   int
	file *os.File // nil where timerfd is not available
}

func newSleeper() *sleeper {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return new(sleeper)
	}
	return &sleeper{fd, os.NewFile(uintptr(fd), "timerfd")}
}

// sleep may return early; callers read the clock.
func (s *sleeper) sleep(d time.Duration) {
	timer := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}
	// A busy process looks at its timers more often than at epoll, so the
	// deadline covers the opposite case.
	if s.file == nil || unix.TimerfdSettime(s.fd, 0, &timer, nil) != nil || s.file.SetReadDeadline(time.Now().Add(d)) != nil {
		time.Sleep(d)
		return
	}
	var expirations [8]byte
	_, _ = s.file.Read(expirations[:]) // the timer or the deadline: either is the time
}

func (s *sleeper) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
