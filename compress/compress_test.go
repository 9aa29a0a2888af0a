package compress

import (
	"bytes"
	stdgzip "compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"weak"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/codec"
)

const limit = 1 << 20

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eachCompressor(t *testing.T, test func(*testing.T, encoding.Compressor)) {
	t.Run(Gzip, func(t *testing.T) { test(t, newGzip(encoding.GetCompressor(Gzip))) })
	t.Run(Zstd, func(t *testing.T) { test(t, newZstd()) })
}

func text(size int) []byte {
	random := rand.New(rand.NewPCG(uint64(size), 1))
	words := strings.Fields("the godwit flies from Alaska to New Zealand without landing once")
	var out []byte
	for len(out) < size {
		out = append(append(out, words[random.IntN(len(words))]...), byte(random.Uint32()))
	}
	return out[:size]
}

func mustPack(t testing.TB, c encoding.Compressor, plain []byte) []byte {
	t.Helper()
	packed, err := pack(plain, c.Compress)
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

// unpack expands a message as a call does.
func unpack(c encoding.Compressor, packed []byte, limit int) ([]byte, error) {
	out, err := codec.Decompress(c, packed, limit)
	if err != nil {
		return nil, err
	}
	defer out.Free()
	return bytes.Clone(out.Bytes()), nil
}

func TestMessagesComeBackUpToTheLimit(t *testing.T) {
	eachCompressor(t, func(t *testing.T, c encoding.Compressor) {
		for _, size := range []int{0, 1, 1000, 128 << 10, 128<<10 + 1, sendWindow + 1} {
			plain := text(size)
			packed := mustPack(t, c, plain)
			if got, err := unpack(c, packed, size); err != nil || !bytes.Equal(got, plain) || len(packed) == 0 {
				t.Errorf("%d bytes, packed in %d: got %d, %v", size, len(packed), len(got), err)
			}
			if _, err := unpack(c, packed, size-1); size > 0 && status.Code(err) != codes.ResourceExhausted {
				t.Errorf("%d bytes, one above the limit: %v", size, err)
			}
		}
	})
}

func TestConcatenatedMembersCountTogether(t *testing.T) {
	eachCompressor(t, func(t *testing.T, c encoding.Compressor) {
		plain := text(1000)
		packed := slices.Concat(mustPack(t, c, plain), mustPack(t, c, nil), mustPack(t, c, plain))
		if got, err := unpack(c, packed, 2000); err != nil || !bytes.Equal(got, slices.Concat(plain, plain)) {
			t.Errorf("at the limit: %d bytes, %v", len(got), err)
		}
		if _, err := unpack(c, packed, 1999); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("above the limit: %v", err)
		}
	})
}

func TestTruncatedInputIsRefused(t *testing.T) {
	eachCompressor(t, func(t *testing.T, c encoding.Compressor) {
		for _, size := range []int{10, 600} {
			member := mustPack(t, c, text(size))
			two := slices.Concat(member, member)
			for cut := 1; cut < len(two); cut++ {
				if _, err := unpack(c, two[:cut], limit); cut != len(member) && status.Code(err) != codes.Internal {
					t.Errorf("%d bytes of two members of %d: %v", cut, len(member), err)
				}
			}
			if got, err := unpack(c, member, limit); err != nil || !bytes.Equal(got, text(size)) {
				t.Errorf("a good message after the bad ones: %d bytes, %v", len(got), err)
			}
		}
	})
}

func TestDamageIsNoticed(t *testing.T) {
	eachCompressor(t, func(t *testing.T, c encoding.Compressor) {
		plain := text(600)
		packed := mustPack(t, c, plain)
		for i := range packed {
			damaged := bytes.Clone(packed)
			damaged[i] ^= 0x10
			if got, err := unpack(c, damaged, limit); err == nil && !bytes.Equal(got, plain) {
				t.Errorf("a flipped bit in byte %d changed the message", i)
			}
		}
		if _, err := unpack(c, append(packed, "and some more bytes"...), limit); status.Code(err) != codes.Internal {
			t.Errorf("bytes after the end: %v", err)
		}
	})
}

func TestABombIsReadNoFurtherThanTheLimit(t *testing.T) {
	eachCompressor(t, func(t *testing.T, c encoding.Compressor) {
		bomb := bytes.Repeat(mustPack(t, c, make([]byte, 2*limit)), 100)
		if _, err := unpack(c, bomb, limit); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("got %v", err)
		}
		source := bytes.NewBuffer(bomb)
		r, err := c.Decompress(source)
		if err != nil {
			t.Fatal(err)
		}
		// The reader is abandoned without Close, which must leave no goroutine.
		if _, err := io.CopyN(io.Discard, r, limit); err != nil {
			t.Fatal(err)
		}
		if read := len(bomb) - source.Len(); read == 0 || read > len(bomb)/100 {
			t.Errorf("half of the first of 100 members took %d of %d bytes from the source", read, len(bomb))
		}
	})
}

func TestZstdWindowIsBounded(t *testing.T) {
	const (
		magic = "\x28\xb5\x2f\xfd"
		block = "\x11\x00\x00hi" // the last block, with two raw bytes
	)
	c := newZstd()
	if got, err := unpack(c, []byte(magic+"\x00\x68"+block), limit); err != nil || string(got) != "hi" {
		t.Errorf("a window of 8 MiB: %q, %v", got, err)
	}
	for name, header := range map[string]string{
		"a window of 9 MiB":         "\x00\x69",
		"a window of 2 TiB":         "\x00\xf8",
		"a single segment of 1 GiB": "\xa0\x00\x00\x00\x40",
	} {
		if _, err := unpack(c, []byte(magic+header+block), limit); err == nil || !strings.Contains(err.Error(), "at most 8388608 bytes") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestZstdMessageMayBeLargerThanTheWindow(t *testing.T) {
	peer, err := zstd.NewWriter(nil, zstd.WithWindowSize(maxWindow))
	if err != nil {
		t.Fatal(err)
	}
	plain := bytes.Repeat(text(1<<10), 9<<10)
	if got, err := unpack(newZstd(), peer.EncodeAll(plain, nil), len(plain)); err != nil || !bytes.Equal(got, plain) {
		t.Errorf("%d bytes, %v", len(got), err)
	}
}

func TestPoolsKeepNoMessage(t *testing.T) {
	eachCompressor(t, func(t *testing.T, c encoding.Compressor) {
		sink := new(bytes.Buffer)
		w, err := c.Compress(sink)
		if err != nil {
			t.Fatal(err)
		}
		pooledEncoder := w.(*writer).encoder
		_, err = w.Write(text(1000))
		if err = errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
		r, err := c.Decompress(sink)
		if err != nil {
			t.Fatal(err)
		}
		pooledDecoder := r.(*reader).decoder
		_, err = io.CopyN(io.Discard, r, 10)
		if err = errors.Join(err, r.(io.Closer).Close()); err != nil {
			t.Fatal(err)
		}
		message := weak.Make(sink)
		runtime.GC()
		if message.Value() != nil {
			t.Error("the message is still reachable")
		}
		runtime.KeepAlive(pooledEncoder)
		runtime.KeepAlive(pooledDecoder)
	})
}

func TestASecondCloseSharesNothing(t *testing.T) {
	eachCompressor(t, func(t *testing.T, c encoding.Compressor) {
		var packed bytes.Buffer
		w, _ := c.Compress(&packed)
		if err := errors.Join(w.Close(), w.Close()); err != nil {
			t.Fatal(err)
		}
		if _, err := w.Write([]byte("late")); !errors.Is(err, errClosed) {
			t.Errorf("Write after Close: %v", err)
		}
		r, _ := c.Decompress(&packed)
		if err := errors.Join(r.(io.Closer).Close(), r.(io.Closer).Close()); err != nil {
			t.Fatal(err)
		}
		if _, err := r.Read(make([]byte, 1)); !errors.Is(err, errClosed) {
			t.Errorf("Read after Close: %v", err)
		}
	})
}

// atLevel compresses as grpc-go's gzip does after SetLevel.
type atLevel struct {
	encoding.Compressor
	level int
}

func (c atLevel) Compress(w io.Writer) (io.WriteCloser, error) {
	return stdgzip.NewWriterLevel(w, c.level)
}

func TestEveryGzipLevelIsRecognised(t *testing.T) {
	const standardDefault = 6
	for level := stdgzip.DefaultCompression; level <= stdgzip.BestCompression; level++ {
		got := levelOf(atLevel{level: level})
		isDefault := level == standardDefault && got == stdgzip.DefaultCompression
		if got != level && !isDefault {
			t.Errorf("level %d was taken for %d", level, got)
		}
	}
}

// FuzzDecompress also holds gzip against the standard library's.
func FuzzDecompress(f *testing.F) {
	stock := encoding.GetCompressor(Gzip)
	compressors := []encoding.Compressor{newGzip(stock), newZstd()}
	for _, c := range compressors {
		f.Add(mustPack(f, c, text(300)))
		f.Add(slices.Concat(mustPack(f, c, nil), mustPack(f, c, make([]byte, 5000))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 4096
		for _, c := range compressors {
			plain, err := unpack(c, data, limit)
			if len(plain) > limit {
				t.Fatalf("%s gave %d bytes", c.Name(), len(plain))
			}
			if err == nil && c.Name() == Gzip {
				// The wrapper keeps the substitute away.
				want, err := unpack(struct{ encoding.Compressor }{stock}, data, limit)
				if err == nil && !bytes.Equal(plain, want) {
					t.Fatalf("got %q, and the standard library %q", plain, want)
				}
			}
			if again, err := unpack(c, mustPack(t, c, data), len(data)); err != nil || !bytes.Equal(again, data) {
				t.Fatalf("%s gave back %q, %v", c.Name(), again, err)
			}
		}
	})
}

func TestOnlyTheStockGzipIsSubstituted(t *testing.T) {
	plain := text(1000)
	registeredLater := &atLevel{level: stdgzip.NoCompression}
	if packed, err := codec.Compress(registeredLater, plain); err != nil || !bytes.Contains(packed.Bytes(), plain) {
		t.Errorf("the program's own compressor did not make the message: %v", err)
	}
}
