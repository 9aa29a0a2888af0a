package call

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// A stage is how far a call's response has got. It only moves forwards.
//
//	unstarted --any send--> started --the status--> ended
//	                           |                      ^
//	                           +------> closing ------+
//	                     the status is decided during a send
//
// Any goroutine may end the call: the handler's, one whose Recv or Send has failed,
// or the deadline's timer. The first to decide a status wins.
type stage uint8

const (
	unstarted stage = iota
	started         // The header has gone.
	closing         // The status is decided, and waits for a send to finish.
	ended           // The status has been given to the exchange.
)

// A turn says what the one goroutine that may use the exchange's Send is sending.
type turn uint8

const (
	nobody  turn = iota
	content      // a header or a message, perhaps with the status behind it
	statusAlone
)

// statusGrace is how long a call that was ended over its handler's head has to deliver
// its status. After that it is taken to be waiting for the client, and is reset.
const statusGrace = 250 * time.Millisecond

// reply is the only way to the exchange's Send. It waits for its turn, and then sends
// the header if that has not gone, any message, and with End the status. It fills in
// r's metadata, and takes its message.
func (c *serverCall) reply(r *protocol.Reply) error {
	if !c.takeTurn(r) {
		r.Message.Free()
		return stream.ErrEnded
	}
	// gRPC's limit is that of a head, which its exchange applies.
	if r.Status != nil && c.exchange != &c.grpc {
		r.Status = protocol.StatusForBody(r.Status)
	}
	err := c.exchange.Send(*r)
	c.endTurn()
	return err
}

// takeTurn reports false if the call's end has got ahead of r.
func (c *serverCall) takeTurn(r *protocol.Reply) bool {
	mine := content
	if r.End && r.Message == nil {
		mine = statusAlone
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turn != nobody {
		if mine == statusAlone {
			c.closeBehindSendLocked(r.Status)
		}
		c.awaitTurnLocked()
	}
	switch {
	case c.stage == ended || c.stage == closing && mine != statusAlone:
		return false
	case c.stage == closing:
		r.Status = c.extras.status
	}
	r.Start = c.stage == unstarted
	c.turn = mine
	c.stage = started
	if r.End {
		c.stage = ended
	}
	c.addMetadataLocked(r)
	return true
}

// closeBehindSendLocked makes the send under way the last, and stops it waiting for
// the client. Returning is a handler's only way to give up on a slow one.
func (c *serverCall) closeBehindSendLocked(st *status.Status) {
	if c.stage < closing {
		c.stage = closing
		c.more().status = st
	}
	// A transport tells the call of an abort under its own lock, so it goes first.
	c.mu.Unlock()
	c.stream.Unblock()
	c.mu.Lock()
}

func (c *serverCall) awaitTurnLocked() {
	for c.turn != nobody {
		x := c.more()
		if x.turnEnded == nil {
			x.turnEnded = sync.NewCond(&c.mu)
		}
		x.turnEnded.Wait()
	}
}

func (c *serverCall) endTurn() {
	c.mu.Lock()
	c.turn = nobody
	if c.extras != nil && c.extras.turnEnded != nil {
		c.extras.turnEnded.Broadcast()
	}
	c.mu.Unlock()
}

// end sends the status, unless one has been sent. When it returns, the exchange has one.
func (c *serverCall) end(st *status.Status) {
	_ = c.announce(&protocol.Reply{End: true, Status: st}, outgoing{}) // A client that left needs no status.
}

// announce is reply for the handler's goroutines. It also tells the stats handlers,
// and cancels the context of a call that it has ended.
func (c *serverCall) announce(r *protocol.Reply, out outgoing) error {
	compressedLength := r.Message.Len()
	err := c.reply(r)
	if err == nil && c.server.config.Stats != nil && c.ctx != nil {
		c.statsSent(r, out, compressedLength)
	}
	if r.End {
		c.cancel(context.Canceled)
	}
	return err
}

// endUnannounced is end with no event for the stats handlers. They have not heard of
// the call, or will hear of its end from the handler's goroutine.
func (c *serverCall) endUnannounced(st *status.Status) {
	_ = c.reply(&protocol.Reply{End: true, Status: st}) // A client that left needs no status.
	c.cancel(context.Canceled)
}

// interrupt ends the call whatever its handler and its client are doing.
func (c *serverCall) interrupt(st *status.Status) {
	if c.resetIfSending() {
		return
	}
	// A reset does nothing to a stream whose status has gone.
	time.AfterFunc(statusGrace, func() { c.stream.Reset(stream.Cancel) })
	c.endUnannounced(st)
}

// resetIfSending resets the stream if a header or a message is waiting for the client.
func (c *serverCall) resetIfSending() bool {
	c.mu.Lock()
	sending := c.turn == content
	c.mu.Unlock()
	if sending {
		c.stream.Reset(stream.Cancel)
	}
	return sending
}
