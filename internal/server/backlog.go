package server

import (
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/godwit/godwit/internal/transport/socket"
)

// Closing a listener resets the connections that the kernel has set up and the
// server has not yet accepted. A proxy has sent a request on those by then, and
// cannot know that it was never read. So a graceful stop first has the goroutine
// that accepts empty that backlog, and close the listener the moment it is empty.

const (
	// backlogTime bounds a stop's wait for a backlog, which a flood may never let empty.
	backlogTime = 500 * time.Millisecond
	// backlogAcceptTime bounds one Accept, since another process that shares the
	// socket may take the connection first.
	backlogAcceptTime = 10 * time.Millisecond
)

// A kernelListener is a listener whose backlog can be seen.
type kernelListener interface {
	syscall.Conn
	SetDeadline(time.Time) error
}

// A backlog is the state of one listener's last accepts.
type backlog struct {
	mu     sync.Mutex      // guards the fields below
	asked  bool            // a stop wants the backlog emptied
	resume <-chan struct{} // if not nil, Accept reports the closing only after this
	// attended says that Accept has been called and has not failed since, so that
	// there is somebody to ask.
	attended bool
}

// Accept is the listener's own until a stop asks for the backlog.
func (l *onceListener) Accept() (net.Conn, error) {
	for {
		asked, resume := l.backlog.request()
		if asked && l.closeIfEmpty() {
			if resume != nil {
				<-resume
			}
			return nil, net.ErrClosed
		}
		conn, err := l.Listener.Accept()
		if err == nil {
			return conn, nil
		}
		// A stop interrupts Accept with a deadline.
		asked, _ = l.backlog.request()
		if !asked || !isTimeout(err) {
			l.backlog.fail()
			return nil, err
		}
	}
}

func isTimeout(err error) bool {
	failure, ok := err.(net.Error)
	return ok && failure.Timeout()
}

// request is called by Accept, which is therefore running.
func (b *backlog) request() (asked bool, resume <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.attended = true
	return b.asked, b.resume
}

func (b *backlog) fail() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.attended = false
}

// closeIfEmpty reports whether it has closed the listener. If not, the next Accept
// has a connection to take.
func (l *onceListener) closeIfEmpty() bool {
	kernel := l.Listener.(kernelListener)
	_ = kernel.SetDeadline(time.Now().Add(backlogAcceptTime)) // Accept reports a closed listener.
	if socket.HasBacklog(kernel) {
		return false
	}
	_ = l.Close() // A stop has no way to fail.
	return true
}

// emptyBacklog returns once the listener has closed with no connection waiting, or
// it is time to give up. Every connection that it accepted has been tracked by then.
func (l *onceListener) emptyBacklog(resume <-chan struct{}) {
	kernel, ok := l.Listener.(kernelListener)
	if !ok {
		return
	}
	b := &l.backlog
	b.mu.Lock()
	if !b.attended {
		b.mu.Unlock()
		return
	}
	if !b.asked {
		b.asked, b.resume = true, resume
		_ = kernel.SetDeadline(time.Now()) // A closed listener ends the wait below.
	}
	b.mu.Unlock()
	select {
	case <-l.closed:
	case <-time.After(backlogTime):
	}
}

// emptyBacklogs comes before a graceful stop refuses connections. Serve hears that
// its listener has closed once the stop is under way, or it would report an error.
func (r *Roster) emptyBacklogs() {
	var emptying sync.WaitGroup
	r.mu.Lock()
	for l := range r.listeners {
		emptying.Go(func() { l.(*onceListener).emptyBacklog(r.draining) })
	}
	r.mu.Unlock()
	emptying.Wait()
}

// An emptyingListener is lent to a stock server, whose stops close their listeners
// before they tell the engine.
type emptyingListener struct{ *onceListener }

func (l emptyingListener) Close() error {
	l.emptyBacklog(nil)
	return l.onceListener.Close()
}
