package socket

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
)

// A chunker consumes only whole chunks, as a parser does frames.
type chunker struct {
	size int
	got  []byte
}

func (c *chunker) Consume(p []byte) (int, error) {
	n := len(p) - len(p)%c.size
	c.got = append(c.got, p[:n]...)
	return n, nil
}

func readAll(c Socket, consumer Consumer, first []byte) error {
	err := c.ReadInto(consumer, first)
	for errors.Is(err, ErrIdle) {
		c.Await()
		err = c.ReadInto(consumer, nil)
	}
	return err
}

// opaque hides a socket's descriptor, as a tunnel does.
type opaque struct{ *net.TCPConn }

// FuzzReadInto moves bytes over loopback in pieces of any size and number, by
// the direct and the portable path, and wants them whole and then the end.
func FuzzReadInto(f *testing.F) {
	f.Add([]byte{0, 1, 200, 3}, uint16(0), true)
	f.Add([]byte{255, 255, 255, 255, 255, 255, 255, 255, 0, 255}, uint16(65535), true)
	f.Add(bytes.Repeat([]byte{2}, 1500), uint16(8), true)
	f.Add([]byte{255, 7, 255, 0}, uint16(16392), false)
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		f.Fatal(err)
	}
	defer l.Close()
	f.Fuzz(func(t *testing.T, sizes []byte, chunk uint16, direct bool) {
		near, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
		if err != nil {
			t.Fatal(err)
		}
		defer near.Close()
		far, err := l.AcceptTCP()
		if err != nil {
			t.Fatal(err)
		}
		defer far.Close()
		// No port is left waiting, of which a long run would need too many.
		if err := errors.Join(near.SetLinger(0), far.SetLinger(0), near.SetWriteBuffer(64<<10)); err != nil {
			t.Fatal(err)
		}
		writer, reader := New(near), New(far)
		if !direct {
			writer, reader = New(opaque{near}), New(opaque{far})
		}

		first := []byte("first")
		want := bytes.Clone(first)
		var pieces [][]byte
		for i, size := range sizes {
			if len(want) < 1<<20 {
				pieces = append(pieces, bytes.Repeat([]byte{byte(i)}, int(size)*int(size)))
				want = append(want, pieces[i]...)
			}
		}
		written := make(chan error, 1)
		go func() {
			defer writer.CloseWrite()
			if writer.CanTryWrite() {
				pieces = writer.TryWrite(pieces)
			}
			written <- writer.WriteAll(pieces)
		}()
		consumer := &chunker{size: 1 + int(chunk)}
		if err := readAll(reader, consumer, first); !errors.Is(err, io.EOF) {
			t.Errorf("reading ended with %v", err)
		}
		if err := <-written; err != nil {
			t.Error(err)
		}
		if want = want[:len(want)-len(want)%consumer.size]; !bytes.Equal(consumer.got, want) {
			t.Errorf("got %d bytes that are not the %d sent", len(consumer.got), len(want))
		}
	})
}
