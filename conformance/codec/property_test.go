package codec

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/codec/fastpb"
)

var (
	seed   = flag.Uint64("codec.seed", 1, "the seed of the property tests")
	rounds = flag.Int("codec.rounds", 1, "how many times the property tests go through the types")
)

// forEachType runs a property on every type, and many times on the rich ones.
func forEachType(t *testing.T, property func(*testing.T, *generator, protoreflect.MessageType)) {
	t.Parallel()
	types := weightedTypes()
	for i := range *rounds * len(types) {
		mt := types[i%len(types)]
		t.Run(fmt.Sprint(i), func(t *testing.T) { property(t, newGenerator(*seed, uint64(i)), mt) })
	}
}

// someOptions returns the default options and two other sets.
func (g *generator) someOptions() []fastpb.Options {
	return []fastpb.Options{{}, pick(g, everyOption...), pick(g, everyOption...)}
}

func TestRandomMessagesEncodeAlike(t *testing.T) {
	forEachType(t, func(t *testing.T, g *generator, mt protoreflect.MessageType) {
		m := g.message(mt)
		compareMarshal(t, m)
		g.roughen(m)
		compareMarshal(t, m)
	})
}

func TestRandomMessagesDecodeAlike(t *testing.T) {
	forEachType(t, func(t *testing.T, g *generator, mt protoreflect.MessageType) {
		first, second := canonical(g.message(mt)), canonical(g.message(mt))
		compareUnmarshal(t, mt, first, nil, g.someOptions()...)
		compareUnmarshal(t, mt, slices.Concat(second, first), first, pick(g, everyOption...))
		compareUnmarshal(t, mt, g.damage(second), first, pick(g, everyOption...))
	})
}

func TestOddEncodingsDecodeAlike(t *testing.T) {
	forEachType(t, func(t *testing.T, g *generator, mt protoreflect.MessageType) {
		data := g.encoding(mt.Descriptor())
		compareUnmarshal(t, mt, data, nil, g.someOptions()...)
		compareUnmarshal(t, mt, slices.Concat(padding, data), g.encoding(mt.Descriptor()), pick(g, everyOption...))
		compareUnmarshal(t, mt, g.damage(data), data, pick(g, everyOption...))
	})
}
