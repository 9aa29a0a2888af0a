package compress

import (
	"errors"
	"io"
	"sync"
)

var errClosed = errors.New("compress: used after Close")

type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

type decoder interface {
	io.Reader
	Reset(io.Reader) error
	// release drops the reference to the source.
	release()
}

// A compressor lends an encoder or a decoder to each message. Neither has a
// goroutine, so the collector frees those that lie idle in the pools.
type compressor struct {
	name       string
	newEncoder func() (encoder, error)
	newDecoder func() (decoder, error)
	encoders   sync.Pool // of *pooledEncoder
	decoders   sync.Pool // of decoder
}

// A pooledEncoder writes through sink, so that it can let go of a message's
// buffer without the cost of a second Reset.
type pooledEncoder struct {
	encoder
	sink struct{ io.Writer }
}

func (c *compressor) Name() string { return c.name }

func (c *compressor) Compress(w io.Writer) (io.WriteCloser, error) {
	pooled, ok := c.encoders.Get().(*pooledEncoder)
	if !ok {
		e, err := c.newEncoder()
		if err != nil {
			return nil, err
		}
		pooled = &pooledEncoder{encoder: e}
	}
	pooled.sink.Writer = w
	pooled.Reset(&pooled.sink)
	return &writer{encoder: pooled, pool: &c.encoders}, nil
}

func (c *compressor) Decompress(source io.Reader) (io.Reader, error) {
	d, ok := c.decoders.Get().(decoder)
	if !ok {
		var err error
		d, err = c.newDecoder()
		if err != nil {
			return nil, err
		}
	}
	r := &reader{decoder: d, pool: &c.decoders}
	if err := d.Reset(source); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// A writer compresses one message. It gives its encoder back only once, so a
// second Close cannot make two messages share it.
type writer struct {
	encoder *pooledEncoder
	pool    *sync.Pool
}

func (w *writer) Write(p []byte) (int, error) {
	if w.encoder == nil {
		return 0, errClosed
	}
	return w.encoder.Write(p)
}

func (w *writer) Close() error {
	if w.encoder == nil {
		return nil
	}
	err := w.encoder.Close()
	w.encoder.sink.Writer = nil
	w.pool.Put(w.encoder)
	w.encoder = nil
	return err
}

// A reader expands one message, no further than it is read. Its caller
// therefore enforces the limit on a message's size.
type reader struct {
	decoder decoder
	pool    *sync.Pool
}

func (r *reader) Read(p []byte) (int, error) {
	if r.decoder == nil {
		return 0, errClosed
	}
	return r.decoder.Read(p)
}

func (r *reader) Close() error {
	if r.decoder != nil {
		r.decoder.release()
		r.pool.Put(r.decoder)
		r.decoder = nil
	}
	return nil
}
