package buffer

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestBuffersBehaveAsSeparateSlices(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var (
		bufs   [4]*Buf
		models [4][]byte
	)
	for step := range 5000 {
		i, n := r.IntN(len(bufs)), r.IntN(1<<r.IntN(14))
		data := bytes.Repeat([]byte{byte(step)}, n)
		switch op := r.IntN(6); {
		case bufs[i] == nil || op == 0:
			bufs[i].Free()
			bufs[i] = From(data)
			copy(bufs[i].Prepend(Headroom), "0123456789abcdef")
			models[i] = append([]byte("0123456789abcdef"), data...)
		case op == 1:
			n = min(n, bufs[i].Len())
			bufs[i].Discard(n)
			models[i] = models[i][n:]
		case op == 2:
			n = min(n, bufs[i].Len())
			bufs[i].Truncate(n)
			models[i] = models[i][:n]
		default:
			bufs[i].Append(data)
			models[i] = append(models[i], data...)
		}
		for j := range bufs {
			if !bytes.Equal(bufs[j].Bytes(), models[j]) {
				t.Fatalf("step %d: buffer %d differs from its model", step, j)
			}
		}
	}
}

func TestGetHasTheRoomAskedFor(t *testing.T) {
	for _, shift := range []int{0, minShift, minShift + 1, 16, maxShift} {
		for _, n := range []int{1 << shift, 1<<shift + Slack, 1<<shift + Slack + 1} {
			if room := len(Get(n).Spare()); room < n || room > max(2*n, 1<<minShift)+Slack {
				t.Errorf("Get(%d) has room for %d", n, room)
			}
		}
	}
}

func TestSecondFreePanics(t *testing.T) {
	b := Get(1)
	b.Free()
	defer func() {
		if recover() == nil {
			t.Error("the buffer went to its pool twice")
		}
	}()
	b.Free()
}
