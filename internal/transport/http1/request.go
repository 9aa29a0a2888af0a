package http1

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
)

// A request is a stream.Server. A call's goroutines may outlive its handler, so
// each use of the socket follows a check that finish has not run.
type request struct {
	conn    *ServerConn
	head    stream.Head
	fields  [8]stream.Field
	account *quota.Account

	sendMu  sync.Mutex // held through each Send; taken before mu
	chunked bool       // guarded by sendMu

	// readers counts Recv and the lookout while they use the socket, which they
	// never do together.
	readers sync.WaitGroup

	mu       sync.Mutex  // guards the fields below
	arrived  *buffer.Buf // the part of the body that came with the head
	unread   int64       // the part that is still in the socket
	recvErr  error
	reading  bool
	looking  bool
	watcher  stream.Watcher
	lost     *stream.ConnError
	sendErr  error
	giveUp   *time.Timer // set by Unblock
	ended    bool        // the whole response has been written
	closing  bool        // the response said that the connection will close
	finished bool
}

func (r *request) Request() *stream.Head   { return &r.head }
func (r *request) Link() *stream.Link      { return r.conn.link }
func (r *request) Account() *quota.Account { return r.account }
func (*request) HeadLimit() int64          { return stream.AssumedHeadLimit }
func (*request) Trailers() []stream.Field  { return nil }

func (r *request) Complete() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unread == 0
}

func (r *request) Recv(held *buffer.Buf, want int) (*buffer.Buf, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recvErr != nil {
		return held, r.recvErr
	}
	if r.arrived != nil { // this is the first Recv, so nothing is held
		held.Free()
		held, r.arrived = r.arrived, nil
	}
	if r.unread > 0 && held.Len() < want {
		held = r.read(held, want)
	}
	if r.unread == 0 && r.recvErr == nil {
		return held, io.EOF
	}
	return held, r.recvErr
}

// read is called with mu held, and releases it while it waits.
func (r *request) read(held *buffer.Buf, want int) *buffer.Buf {
	body := &io.LimitedReader{R: r.conn.socket, N: r.unread}
	r.conn.socket.SetReadDeadline(time.Time{})
	r.reading = true
	r.readers.Add(1)
	r.mu.Unlock()

	held, err := stream.RecvCounted(r.account, body, held, want)
	switch {
	case errors.Is(err, stream.ErrOverloaded):
		r.StopRecv(err)
	case err != nil && body.N > 0 && !errors.Is(err, os.ErrDeadlineExceeded):
		r.StopRecv(r.lose(err))
	}

	r.mu.Lock()
	r.reading, r.unread = false, body.N
	r.lookOut()
	r.readers.Done()
	return held
}

func (r *request) StopRecv(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopRecv(err)
}

func (r *request) stopRecv(err error) {
	if r.recvErr == nil {
		r.recvErr = err
	}
	if r.reading {
		r.conn.socket.SetReadDeadline(longAgo)
	}
}

func (r *request) Watch(w stream.Watcher) {
	r.mu.Lock()
	lost := r.lost
	if lost == nil {
		r.watcher = w
		r.lookOut()
	}
	r.mu.Unlock()
	if lost != nil {
		w.Aborted(lost)
	}
}

// lookOut starts a read past the request's end, which is the only way to learn
// that the client has left. It is called with mu held.
func (r *request) lookOut() {
	if r.watcher == nil || r.unread > 0 || r.looking || r.finished || len(r.conn.in) > 0 {
		return
	}
	r.looking = true
	r.conn.socket.SetReadDeadline(time.Time{})
	r.readers.Go(func() {
		if err := r.conn.fill(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			_ = r.lose(err) // the watcher is told
		}
	})
}

// lose tells the watcher that the connection is gone, and returns that as an error.
func (r *request) lose(cause error) error {
	if errors.Is(cause, io.EOF) {
		cause = errors.New("the client closed it early")
	}
	err := &stream.ConnError{Cause: cause}
	r.mu.Lock()
	w := r.watcher
	r.watcher, r.lost = nil, err
	r.mu.Unlock()
	if w != nil {
		w.Aborted(err)
	}
	return err
}

// Reset closes the connection, as HTTP/1.1 has no other way to abandon a response.
func (r *request) Reset(code stream.Code) {
	err := &stream.ResetError{Code: code}
	r.mu.Lock()
	r.stopRecv(err)
	cut := !r.ended && !r.finished
	if cut {
		r.sendErr = err
	}
	r.mu.Unlock()
	if cut {
		_ = r.conn.socket.Close() // there is nothing else to try
	}
}

// Evict implements quota.Holder.
func (r *request) Evict() {
	r.Reset(stream.EnhanceYourCalm)
	_ = r.lose(net.ErrClosed) // Its handler meets the error by itself.
}

// Tethered implements stream.Tethered. A response that is sent whole can say that the
// connection will close. After any other, the client may send its next request.
func (*request) Tethered(streaming bool) bool { return streaming }

// Untether implements stream.Tethered.
func (r *request) Untether(returned <-chan struct{}) {
	r.conn.config.Overdue.Go(func() { <-returned })
}

// Unblock bounds the wait, since there is no queue to put a batch in.
func (r *request) Unblock() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.giveUp == nil && !r.finished {
		r.giveUp = time.AfterFunc(LastSendTime, func() { r.Reset(stream.Cancel) })
	}
}

// finish ends all use of the socket, and reports whether the response is whole.
func (r *request) finish() bool {
	r.mu.Lock()
	abandoned := r.sendErr == nil // no Send has had End
	r.mu.Unlock()
	if abandoned {
		r.Reset(stream.InternalError)
	}
	r.sendMu.Lock()
	defer r.sendMu.Unlock()
	r.mu.Lock()
	r.finished, r.watcher = true, nil
	r.stopRecv(stream.ErrEnded)
	if r.giveUp != nil {
		r.giveUp.Stop()
	}
	if r.looking {
		r.conn.socket.SetReadDeadline(longAgo)
	}
	r.arrived.Free()
	r.arrived = nil
	r.mu.Unlock()
	r.readers.Wait()
	return r.ended
}
