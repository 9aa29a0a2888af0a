package socket

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/godwit/godwit/internal/buffer"
)

const (
	// recordSize is the most plaintext in one TLS record (RFC 8446, section 5.1).
	recordSize = 16 << 10
	// sealSize is how much is encrypted for one write. With the records' own
	// bytes it fits a buffer of 256 KiB.
	sealSize = 15 * recordSize
	// maxSealed bounds the records that wait for the socket. Only a peer that
	// asks for new keys again and again, and reads nothing, reaches it.
	maxSealed = sealSize + 64<<10
)

var (
	errUnreadRecords = errors.New("the peer does not read the TLS records that it asks for")
	errNotResumed    = errors.New("crypto/tls did not resume an interrupted read")
)

// A filter stands between a *tls.Conn and its socket once the handshake is over.
// crypto/tls then only turns bytes into other bytes and never waits, while the
// socket is read and written as a plain one is. The "serial over TLS" row of the
// headline benchmark pays for it.
//
// Its net.Conn methods are for crypto/tls to call.
type filter struct {
	net.Conn // the socket
	tls      *tls.Conn
	direct   *direct

	// The reader's own.
	polled    bool   // readInto is running, so Read must not wait
	unopened  []byte // received, and not yet given to crypto/tls
	plaintext reader

	// sendMu is held while the socket is written, and is taken before mu.
	sendMu  sync.Mutex
	sending *buffer.Buf // the rest of the records that are being written
	vector  [1][]byte

	mu     sync.Mutex  // guards sealed
	sealed *buffer.Buf // records that go after sending
}

// Read gives crypto/tls the bytes that have arrived. When they run out it reports
// a timeout, after which crypto/tls keeps its place. net/http relies on that too.
func (f *filter) Read(p []byte) (int, error) {
	switch {
	case len(f.unopened) > 0:
		n := copy(p, f.unopened)
		f.unopened = f.unopened[n:]
		return n, nil
	case f.polled:
		return 0, os.ErrDeadlineExceeded
	}
	return f.Conn.Read(p)
}

// Write queues a record. Besides the writer's there are alerts, and the reader's
// answers to key updates.
func (f *filter) Write(record []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed.Len()+len(record) > maxSealed {
		return 0, errUnreadRecords
	}
	if f.sealed == nil {
		f.sealed = buffer.Get(len(record))
	}
	return f.sealed.Write(record)
}

// SetWriteDeadline has nothing to bound, since Write never waits. crypto/tls sets
// a deadline in the past once it has queued close_notify, which has yet to be sent.
func (*filter) SetWriteDeadline(time.Time) error { return nil }

// Close sends the last alert if the socket takes it at once.
func (f *filter) Close() error {
	f.offerRecords()
	return f.Conn.Close()
}

func (f *filter) readInto(consumer Consumer, first []byte) error {
	f.plaintext.consumer = consumer
	f.polled = true
	err := f.readRecords(first)
	f.polled = false
	if !errors.Is(err, ErrIdle) {
		f.plaintext.held.Free()
		f.plaintext.held = nil
	}
	return err
}

func (f *filter) readRecords(first []byte) error {
	if len(first) > 0 {
		f.plaintext.held = buffer.From(first)
	}
	// crypto/tls may hold records that came with the end of the handshake.
	if _, err := f.Consume(nil); err != nil {
		return err
	}
	return f.direct.readInto(&reader{consumer: f})
}

// Consume decrypts p for the plaintext's consumer. crypto/tls keeps the beginning
// of an incomplete record, so all of p is used.
func (f *filter) Consume(p []byte) (int, error) {
	f.unopened = p
	err := f.open()
	if err != nil {
		f.unopened = bytes.Clone(f.unopened) // Whoever discards the rest reads through crypto/tls.
		return len(p), err
	}
	f.unopened = nil
	f.plaintext.shrink()
	f.offerRecords()
	return len(p), nil
}

// open feeds the plaintext's consumer until crypto/tls needs more bytes.
func (f *filter) open() error {
	for {
		buf := f.plaintext.take(stageSize)
		var readErr error
		for readErr == nil && len(buf.Spare()) > 0 {
			var n int
			n, readErr = f.tls.Read(buf.Spare())
			buf.Extend(n)
		}
		if err := f.plaintext.feed(buf); err != nil {
			return err
		}
		starved := errors.Is(readErr, os.ErrDeadlineExceeded)
		switch {
		case starved && len(f.unopened) > 0:
			return errNotResumed
		case starved:
			return nil
		case readErr != nil:
			return readErr
		}
	}
}

// offerRecords tries to send what crypto/tls has written of its own accord. What
// cannot go now goes before the next data, as RFC 8446, section 4.6.3, allows.
func (f *filter) offerRecords() {
	if f.sendMu.TryLock() {
		f.trySendLocked()
		f.sendMu.Unlock()
	}
}

func (f *filter) tryWrite(pieces [][]byte) [][]byte {
	if len(pieces) == 0 {
		return nil
	}
	f.sendMu.Lock()
	defer f.sendMu.Unlock()
	if !f.trySendLocked() {
		return pieces
	}
	rest, err := f.seal(pieces)
	sent := f.trySendLocked()
	for sent && len(rest) > 0 {
		rest, err = f.seal(rest)
		sent = f.trySendLocked()
	}
	if len(rest) > 0 || sent && err == nil {
		return rest
	}
	// One empty piece brings the caller to writeAll, which sends the records that
	// are left or meets the same error.
	pieces[0] = nil
	return pieces[:1]
}

func (f *filter) writeAll(pieces [][]byte) error {
	f.sendMu.Lock()
	defer f.sendMu.Unlock()
	for {
		if err := f.sendLocked(); err != nil || len(pieces) == 0 {
			return err
		}
		var err error
		pieces, err = f.seal(pieces)
		if err != nil {
			return err
		}
	}
}

// closeWrite sends close_notify, and waits for the socket to take it.
func (f *filter) closeWrite() error {
	if err := f.tls.CloseWrite(); err != nil {
		return err
	}
	return f.writeAll(nil)
}

// seal encrypts up to sealSize of the pieces, and returns the rest.
func (f *filter) seal(pieces [][]byte) ([][]byte, error) {
	if len(pieces) == 1 && len(pieces[0]) <= recordSize {
		_, err := f.tls.Write(pieces[0])
		return nil, err
	}
	f.reserve(pieces)
	// Each Write ends a record, so frames' headers are first joined with their data.
	record := buffer.Get(recordSize)
	defer record.Free()
	for sealed := 0; sealed < sealSize && len(pieces) > 0; sealed += recordSize {
		record.Truncate(0)
		pieces = gather(record, pieces, recordSize)
		if _, err := f.tls.Write(record.Bytes()); err != nil {
			return nil, err
		}
	}
	return pieces, nil
}

// reserve makes room for the records of pieces, so that none is moved.
func (f *filter) reserve(pieces [][]byte) {
	size := 0
	for _, p := range pieces {
		size += len(p)
	}
	size = min(size, sealSize)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sealed == nil {
		f.sealed = buffer.Get(size + size/64) // A record adds about 22 bytes.
	}
}

// nextLocked returns the records to write next, or nil.
func (f *filter) nextLocked() [][]byte {
	if f.sending.Len() == 0 {
		f.sending.Free()
		f.mu.Lock()
		f.sending, f.sealed = f.sealed, nil
		f.mu.Unlock()
	}
	f.vector[0] = f.sending.Bytes()
	if f.sending == nil {
		return nil
	}
	return f.vector[:]
}

// trySendLocked reports whether the socket took every record.
func (f *filter) trySendLocked() bool {
	for records := f.nextLocked(); records != nil; records = f.nextLocked() {
		if rest := f.direct.tryWrite(records); rest != nil {
			f.sending.Discard(f.sending.Len() - len(rest[0]))
			return false
		}
		f.sending.Truncate(0)
	}
	return true
}

func (f *filter) sendLocked() error {
	for records := f.nextLocked(); records != nil; records = f.nextLocked() {
		err := f.direct.writeAll(records)
		f.sending.Truncate(0)
		if err != nil {
			return err
		}
	}
	return nil
}
