package jetstream

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// smallVolume gives a provider a volume of 64 MiB that holds only the ballast,
// with as much free besides as the result says.
func smallVolume(p *Provider) *atomic.Int64 {
	free := new(atomic.Int64)
	free.Store(60 << 20)
	p.Embedded.measure = func(dir string) (volume, error) {
		v := volume{size: 64 << 20}
		v.free = free.Load() + v.ballast() - ballastIn(dir)
		return v, nil
	}
	return free
}

func ballastIn(dir string) int64 {
	info, err := os.Stat(filepath.Join(dir, ballastFile))
	if err != nil {
		return 0
	}
	return info.Size()
}

func TestWhatFillsTheVolumeDoesNotGetAllTheBallast(t *testing.T) {
	t.Parallel()
	dir, full := t.TempDir(), volume{size: 64 << 20}
	check(t, layBallast(dir, volume{size: full.size, free: full.size}))
	b := &budget{dir: dir, limit: unlimited, stored: func() int64 { return 0 }, measure: func(string) (volume, error) { return full, nil }}
	b.read()
	expectEqual(t, "what is left of the ballast", ballastIn(dir), full.ballast()-full.floor())
}

func TestAFullStoreCanBeDrainedInEveryWay(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("x", 50_000)
	drain := func(r *rig, source *provider.Source, count int) {
		expectCode(r.t, r.tryPublish(source, body), codes.ResourceExhausted, "store is full")
		awaitState(r.t, r.provider, provider.StoreFull)
		s := r.subscribe(source)
		defer s.Close()
		check(r.t, r.expect(s, body).Retry(r.ctx, 3600))
		check(r.t, r.expect(s, body).Reject(r.ctx))
		check(r.t, r.expect(s, body).Park(r.ctx, provider.ReasonDeliveryLimit))
		for range count - 3 {
			check(r.t, r.expect(s, body).Ack())
		}
		r.awaitCount(source, 1)
		r.awaitCount(source.DeadLetter.Queue, 1)
		expectEqual(r.t, "the number parked", len(r.listParked(source)), 1)
	}

	t.Run("at its limit, after a restart", func(t *testing.T) {
		dir := t.TempDir()
		p := newEmbedded(t, dir)
		p.Embedded.MaxSize = 1 << 20
		r := dial(t, p, 0)
		source := r.declare("work", "DeadLetterAddress", "dead")
		count := r.fill(source, body)
		expectEqual(t, "the number that fit", count, 20)
		check(t, p.Embedded.Close())

		p = newEmbedded(t, dir)
		p.Embedded.MaxSize = 1 << 20
		r = dial(t, p, 0)
		drain(r, source, count)
		awaitState(t, p, provider.StoreOK)
		r.publish(source, body)
	})

	t.Run("on a volume that something else filled", func(t *testing.T) {
		p := newEmbedded(t, t.TempDir())
		free := smallVolume(p)
		r := dial(t, p, 0)
		source := r.declare("work", "DeadLetterAddress", "dead")
		r.publish(source, body, body, body, body)
		free.Store(0)
		awaitState(t, p, provider.StoreFull)
		drain(r, source, 4)
		free.Store(50 << 20)
		awaitState(t, p, provider.StoreOK)
		r.publish(source, body)
		expectEqual(t, "the ballast", ballastIn(p.Embedded.Dir), 4<<20)
	})
}

func TestAFullOutsideServerCanBeDrained(t *testing.T) {
	t.Parallel()
	_, port := startOutside(t, t.TempDir(), 256<<10)
	r := dial(t, new(Provider), port)
	source, body := r.declare("work"), strings.Repeat("x", 10_000)
	count := r.fill(source, body)
	r.fill(source, "")
	s := r.subscribe(source)
	defer s.Close()
	for range count {
		check(t, r.expect(s, body).Ack())
	}
	eventually(t, "room for a publish", func() bool { return r.tryPublish(source, body) == nil })
}

func TestTheStoreRecoversFromAFailedWrite(t *testing.T) {
	t.Parallel()
	p := newEmbedded(t, t.TempDir())
	r := dial(t, p, 0)
	source, body := r.declare("work"), strings.Repeat("x", 3<<20)
	r.publish(source, body)
	// The next message needs a second block, whose place is taken.
	obstacle := filepath.Join(streamsDir(p.Embedded.Dir), r.streamOf(source), "msgs", "2.blk")
	check(t, os.MkdirAll(filepath.Join(obstacle, "occupied"), 0o700))
	expectCode(t, r.tryPublish(source, body), codes.Unavailable, "was lost")
	awaitState(t, p, provider.StoreDamaged)
	check(t, os.RemoveAll(obstacle))

	awaitState(t, p, provider.StoreOK)
	r = dial(t, p, 0)
	r.publish(source, "after")
	s := r.subscribe(source)
	defer s.Close()
	r.expect(s, body)
	r.expect(s, "after")
}

// Permissions do not stop root, so a directory in the probe's place stands in
// for a read-only volume.
func TestAStoreThatCannotBeWrittenRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := newEmbedded(t, dir)
	r := dial(t, p, 0)
	source := r.declare("work")
	r.publish(source, "kept")
	obstacle := filepath.Join(dir, probeFile)
	eventually(t, "the probe's place to be free", func() bool { return os.MkdirAll(filepath.Join(obstacle, "occupied"), 0o700) == nil })
	awaitState(t, p, provider.StoreReadOnly)
	check(t, p.Embedded.Close())

	p = newEmbedded(t, dir)
	_, err := tryDial(t, p, 0)
	expectCode(t, err, codes.FailedPrecondition, "cannot start the embedded broker")
	expectEqual(t, "the state", p.StoreCondition().State, provider.StoreReadOnly)
	check(t, os.RemoveAll(obstacle))
	awaitState(t, p, provider.StoreOK)
	dial(t, p, 0).awaitCount(source, 1)
}

func TestAServerThatGivesUpFailsTheDial(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "jetstream"), nil, 0o600))
	p := newEmbedded(t, dir)
	_, err := tryDial(t, p, 0)
	expectCode(t, err, codes.FailedPrecondition, "not a directory")
	expectEqual(t, "the state", p.StoreCondition().State, provider.StoreDamaged)
}

// spoil empties a file, and returns a function that restores it.
func spoil(t *testing.T, parts ...string) (restore func()) {
	path := filepath.Join(parts...)
	saved, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, nil, 0o600))
	return func() { check(t, os.WriteFile(path, saved, 0o600)) }
}

func TestWhatFailsToLoadIsAnError(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := newEmbedded(t, dir)
	r := dial(t, p, 0)
	source, sound, expiring := r.declare("work"), r.declare("sound"), r.declare("expiring", "Expires", "600000")
	r.publish(source, "kept")
	r.publish(expiring, "kept")
	stream, expiringStream := r.streamOf(source), r.streamOf(expiring)
	check(t, p.Embedded.Close())

	restore := spoil(t, streamsDir(dir), stream, "meta.inf")
	p = newEmbedded(t, dir)
	r = dial(t, p, 0)
	expectEqual(t, "the state", p.StoreCondition().State, provider.StoreDamaged)
	expectCode(t, r.tryPublish(source, "refused"), codes.DataLoss, "failed to load")
	expectCode(t, r.Declare(r.ctx, source), codes.DataLoss, "failed to load")
	r.publish(sound, "unharmed")
	check(t, p.Embedded.Close())
	restore()

	for fragment, file := range map[string]string{
		"GODWIT_REGISTRY failed to load": filepath.Join(registryStream, "meta.inf"),
		`empty queue "expiring.quorum"`:  filepath.Join(expiringStream, "obs", queueConsumer, "meta.inf"),
	} {
		restore = spoil(t, streamsDir(dir), file)
		p = newEmbedded(t, dir)
		_, err := tryDial(t, p, 0)
		if err == nil || !strings.Contains(err.Error(), fragment) {
			t.Errorf("with %s emptied, the dial gives %v", file, err)
		}
		expectEqual(t, "the state", p.StoreCondition().State, provider.StoreDamaged)
		check(t, p.Embedded.Close())
		restore()
	}

	r = dial(t, newEmbedded(t, dir), 0)
	r.awaitCount(source, 1)
	r.awaitCount(expiring, 1)
}

func TestAMissingRegistryIsAnError(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := newEmbedded(t, dir)
	r := dial(t, p, 0)
	source := r.declare("work")
	r.publish(source, "kept")
	check(t, p.Embedded.Close())
	registry, aside := filepath.Join(streamsDir(dir), registryStream), filepath.Join(dir, "aside")
	check(t, os.Rename(registry, aside))

	p = newEmbedded(t, dir)
	_, err := tryDial(t, p, 0)
	expectCode(t, err, codes.DataLoss, registryStream)
	expectEqual(t, "the state", p.StoreCondition().State, provider.StoreDamaged)
	check(t, p.Embedded.Close())

	check(t, os.Rename(aside, registry))
	dial(t, newEmbedded(t, dir), 0).awaitCount(source, 1)
}

func TestASoundStoreStartsWithoutAWarning(t *testing.T) {
	t.Parallel()
	var warnings bytes.Buffer
	p := newEmbedded(t, t.TempDir())
	p.Embedded.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	dial(t, p, 0).Close()
	check(t, p.Embedded.Close())
	expectEqual(t, "the log", warnings.String(), "")
}

func TestDamagedBlocksAreReported(t *testing.T) {
	t.Parallel()
	flip := func(block []byte) []byte {
		block[len(block)/2] ^= 1
		return block
	}
	cut := func(block []byte) []byte { return block[:len(block)-100] }
	for name, test := range map[string]struct {
		// harm returns nil to remove the block.
		harm    func([]byte) []byte
		crashed bool
		want    provider.StoreState
	}{
		"unharmed":               {harm: bytes.Clone, want: provider.StoreOK},
		"a flipped bit":          {harm: flip, want: provider.StoreDamaged},
		"a flipped bit, crashed": {harm: flip, crashed: true, want: provider.StoreDamaged},
		"cut short":              {harm: cut, want: provider.StoreDamaged},
		"cut short by a crash":   {harm: cut, crashed: true, want: provider.StoreOK},
		"removed":                {harm: func([]byte) []byte { return nil }, want: provider.StoreDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, body := t.TempDir(), strings.Repeat("x", 1000)
			p := newEmbedded(t, dir)
			r := dial(t, p, 0)
			source := r.declare("work")
			r.publish(source, body, body, body)
			path := filepath.Join(streamsDir(dir), r.streamOf(source), "msgs", "1.blk")
			check(t, p.Embedded.Close())
			block, err := os.ReadFile(path)
			check(t, err)
			check(t, os.Remove(path))
			if harmed := test.harm(block); harmed != nil {
				check(t, os.WriteFile(path, harmed, 0o600))
			}
			if test.crashed {
				takeStopMark(dir)
			}

			p = newEmbedded(t, dir)
			dial(t, p, 0)
			expectEqual(t, "the state", p.StoreCondition().State, test.want)
			check(t, os.RemoveAll(filepath.Join(dir, evidenceDir)))
			awaitState(t, p, provider.StoreOK)
		})
	}
}

func TestAQueueThatAnOutsideServerFailedToLoadIsAnError(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	outside, port := startOutside(t, dir, 0)
	r := dial(t, new(Provider), port)
	source := r.declare("work")
	r.publish(source, "kept")
	stream := r.streamOf(source)
	outside.Shutdown()
	outside.WaitForShutdown()
	spoil(t, streamsDir(dir), stream, "meta.inf")

	_, port = startOutside(t, dir, 0)
	r = dial(t, new(Provider), port)
	for range 2 {
		expectCode(t, r.tryPublish(source, "refused"), codes.DataLoss, `queue "work.quorum"`)
	}
	expectCode(t, r.Declare(r.ctx, source), codes.DataLoss, "created again")
	r.declare("work")
	r.publish(source, "after")
	s := r.subscribe(source)
	defer s.Close()
	r.expect(s, "kept")
	r.expect(s, "after")
}

func TestARecreatedStreamIsToldFromARestartedOne(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := newEmbedded(t, dir)
	r := dial(t, p, 0)
	source, err := provider.ParseSource(&arkepb.Source{
		Name: "log", Type: arkepb.Source_STREAM, Address: &arkepb.Address{Name: "log", Type: arkepb.Address_STREAM},
	}, 1)
	check(t, err)
	check(t, r.Declare(r.ctx, source))
	expectOffset := func(want int64) {
		t.Helper()
		stored, err := r.StoredOffset(r.ctx, source)
		check(t, err)
		expectEqual(t, "the stored offset", stored, want)
	}
	var reader provider.Reader
	for offset := range int64(3) {
		reader, err = r.Read(r.ctx, source, 0)
		check(t, err)
		check(t, reader.Store(r.ctx, offset))
		reader.Close()
		// Changing the age rewrites the stream's metadata.
		source.TTL = patience * 2 << offset
		check(t, r.Declare(r.ctx, source))
		check(t, p.Embedded.Close())
		p = newEmbedded(t, dir)
		r = dial(t, p, 0)
		expectOffset(offset)
	}
	// The first release stored offsets without saying in which stream.
	first := *source
	first.Reader = "first release"
	check(t, save(r.ctx, r.conn, r.offsetKey(first.Name, first.Reader), &offsetRecord{Offset: 7}))

	check(t, r.js.DeleteStream(r.ctx, r.streamName("log")))
	check(t, r.Declare(r.ctx, source))
	_, err = r.Read(r.ctx, source, 3)
	expectCode(t, err, codes.FailedPrecondition, "recreated")
	expectOffset(provider.NoOffset)
	source = &first
	expectOffset(provider.NoOffset)
}
