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
	seed  = flag.Uint64("codec.seed", 1, "the seed of the property tests")
	cases = flag.Int("codec.cases", defaultCases, "how many cases each property test tries")
)

// forEachType runs a property on rich types and on all types in turn. Every type has
// had its turn once there have been twice as many cases as there are types.
func forEachType(t *testing.T, property func(*testing.T, *generator, protoreflect.MessageType)) {
	t.Parallel()
	for i := range *cases {
		mt := typeAt(i + 100*int(*seed%1000))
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
