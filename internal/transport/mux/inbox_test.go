package mux

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/envelope"
)

func enveloped(size int, seed byte) []byte {
	message := make([]byte, envelope.PrefixLen+size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(message)
	binary.BigEndian.PutUint32(message[1:], uint32(size))
	return message
}

// The reader here wants sizes that have nothing to do with the messages, and the
// forecasts are as often wrong as right.
func TestInboxKeepsItsBytesWhateverItGuesses(t *testing.T) {
	for seed := range uint64(40) {
		r := rand.New(rand.NewPCG(seed, 0))
		var sent []byte
		for i := range 8 {
			sent = append(sent, enveloped(r.IntN(1<<(12+r.IntN(8))), byte(i))...)
		}
		var in inbox
		var held *buffer.Buf
		added, read := 0, 0
		for read < len(sent) {
			want := 1 + r.IntN(1<<r.IntN(20))
			if added < len(sent) && r.IntN(8) > 0 {
				frame := sent[added:min(added+1+r.IntN(1<<(10+r.IntN(9))), len(sent))]
				added += len(frame)
				in.add(frame, forecast{want: want * r.IntN(2), remaining: []int64{-1, int64(len(sent) - added)}[seed%2], window: 1 << r.IntN(22)})
				continue
			}
			held = in.take(held, want)
			if held.Len() < want && in.len() > 0 || read+held.Len()+in.len() != added {
				t.Fatalf("seed %d: wanting %d of %d bytes took %d and left %d", seed, want, added-read, held.Len(), in.len())
			}
			if !bytes.HasPrefix(sent[read:], held.Bytes()) {
				t.Fatalf("seed %d: the bytes from %d on are not those sent", seed, read)
			}
			if held != nil {
				used := min(want, held.Len())
				held.Discard(used)
				read += used
			}
		}
	}
}

func TestInboxGivesEachLargeMessageABufferOfItsOwn(t *testing.T) {
	messages := [][]byte{enveloped(300_000, 1), enveloped(buffer.MinFitted, 2), enveloped(1<<20, 3)}
	var in inbox
	for sent := bytes.NewBuffer(bytes.Join(messages, nil)); sent.Len() > 0; {
		in.add(sent.Next(16<<10), forecast{remaining: -1, window: 2 << 20})
	}
	for i, message := range messages {
		if got := in.take(nil, envelope.PrefixLen); !bytes.Equal(got.Bytes(), message) {
			t.Errorf("buffer %d has %d bytes, want the %d of its message", i, got.Len(), len(message))
		}
	}
}

func TestInboxDoesNotTrustAnAnnouncedSize(t *testing.T) {
	announcement := enveloped(16<<10, 1)
	binary.BigEndian.PutUint32(announcement[1:], 1<<30)
	var in inbox
	for range 100 {
		in.add(announcement, forecast{want: 1 << 30, remaining: 1 << 30})
		if footprint := in.filling.Footprint(); footprint > 2*largeGrowth*in.len() {
			t.Fatalf("%d bytes received hold %d", in.len(), footprint)
		}
	}
}
