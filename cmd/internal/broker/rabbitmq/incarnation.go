package rabbitmq

import (
	"errors"
	"fmt"
	"hash/maphash"
	"time"

	amqp10 "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	catchUpChecks = 6
	catchUpPause  = 500 * time.Millisecond
)

var (
	errNoEntry = status.Error(codes.Unavailable, "RabbitMQ did not send an entry that the stream should hold")
	errShort   = errors.New("the stream ends before the landmark")
)

// A landmark is an entry by which a stream is recognised. RabbitMQ shows nothing
// that tells a stream from a later one of the same name, but entries never change.
type landmark struct {
	// offset is NoOffset while the stream has been empty, when there is nothing
	// that a reader could skip.
	offset int64
	digest uint64
}

func landmarkOf(offset int64, message *amqp10.Message) landmark {
	type part struct{ name, value string }
	// A sum does not depend on the order of the maps.
	digest := maphash.Comparable(hashSeed, part{value: stringify(message.Value)})
	for _, data := range message.Data {
		digest += maphash.Bytes(hashSeed, data)
	}
	for name, value := range message.ApplicationProperties {
		digest += maphash.Comparable(hashSeed, part{name, stringify(value)})
	}
	digest += maphash.Comparable(hashSeed, part{receivedTime, stringify(message.Annotations[receivedTime])})
	if p := message.Properties; p != nil {
		digest += maphash.Comparable(hashSeed, part{stringify(p.MessageID), p.CreationTime.String()})
	}
	return landmark{offset: offset, digest: digest}
}

// String gives the landmark as a Source.Incarnation.
func (l landmark) String() string { return fmt.Sprint(l.offset, l.digest) }

func parseLandmark(incarnation string) landmark {
	var l landmark
	if _, err := fmt.Sscan(incarnation, &l.offset, &l.digest); err != nil {
		return landmark{offset: provider.NoOffset}
	}
	return l
}

// checkIncarnation gives a stream that seems too short some time, since a new
// leader or a replica that is catching up shows only a part of it at first.
func (r *reader) checkIncarnation(env *stream.Environment) error {
	for range catchUpChecks {
		if err := r.seekLandmark(env); !errors.Is(err, errShort) {
			return err
		}
		time.Sleep(catchUpPause)
	}
	return provider.StreamRecreated(r.source.Name)
}

// seekLandmark looks for the reader's landmark, or finds it a first one.
func (r *reader) seekLandmark(env *stream.Environment) error {
	name, known := r.source.Name, r.landmark
	stats, err := env.StreamStats(name)
	if err != nil {
		return err
	}
	newestChunk, _ := stats.CommittedChunkId() // An empty stream has -1.
	switch {
	case known.offset == provider.NoOffset && (newestChunk < 0 || r.from == 0):
		return nil
	case known.offset == provider.NoOffset:
		first, err := readLandmark(env, name, stream.OffsetSpecification{}.Last())
		if errors.Is(err, errNoEntry) {
			return nil // All that the stream holds is stored offsets.
		}
		r.landmark = first
		return err
	case newestChunk < 0:
		return errShort
	}
	// The newest chunk may hold stored offsets, so only reading finds the last entry.
	chunk, err := readLastChunk(env, name)
	if err != nil {
		return err
	}
	if chunk[1] < known.offset {
		return errShort
	}
	found, err := readLandmark(env, name, stream.OffsetSpecification{}.Offset(known.offset))
	if err != nil {
		return err
	}
	// If the landmark has aged out, all that remains lies ahead of the reader.
	first, _ := stats.FirstOffset()
	if found != known && first <= known.offset {
		return provider.StreamRecreated(name)
	}
	return nil
}

// readLandmark reads the first entry from a place that the stream has reached.
func readLandmark(env *stream.Environment, name string, start stream.OffsetSpecification) (landmark, error) {
	found := make(chan landmark, 1)
	options := stream.NewConsumerOptions().SetOffset(start).
		SetCreditStrategy(stream.ManualCreditStrategy).SetInitialCredits(1)
	consumer, err := env.NewConsumer(name, func(c stream.ConsumerContext, message *amqp10.Message) {
		select {
		case found <- landmarkOf(c.Consumer.GetOffset(), message):
		default:
		}
	}, options)
	if err != nil {
		return landmark{}, err
	}
	defer func() { _ = consumer.Close() }()
	select {
	case l := <-found:
		return l, nil
	case <-time.After(queryTimeout / 2):
		return landmark{}, errNoEntry
	}
}
