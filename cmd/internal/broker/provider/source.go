package provider

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/arkepb"
)

// Kind is the sort of broker object behind a source.
type Kind string

// The kinds, spelled as RabbitMQ's x-queue-type spells them.
const (
	Quorum  Kind = "quorum"
	Classic Kind = "classic"
	Stream  Kind = "stream"
)

// Unset marks a duration that the client did not give. Zero is a valid TTL.
const Unset time.Duration = -1

// DefaultHeldBytes is Source.HeldBytes unless the proxy sets another.
const DefaultHeldBytes = 32 << 20

const (
	quorumSuffix     = ".quorum"
	deadLetterSuffix = ".dlq"
	defaultExpiry    = 5 * time.Minute
)

var (
	queueOptions  = []string{"MessageTTL", "Expires", "DeadLetterAddress", "DeadLetterSubject"}
	streamOptions = []string{"MessageTTL", "Offset", "ConsumerGroup"}
)

// Source is a client's source, checked and with its defaults applied.
type Source struct {
	// Name is the broker object's name, which may differ from the client's.
	Name     string
	Kind     Kind
	Address  *arkepb.Address
	Bindings []Binding

	TTL     time.Duration
	Expires time.Duration
	// ExpiresImplied is set when Expires is the default of auto_delete or exclusive.
	ExpiresImplied bool
	DeadLetter     *DeadLetter
	Exclusive      bool
	SingleActive   bool
	// DeclareOnly is set when no subscription follows the declaration.
	DeclareOnly bool
	Prefetch    int
	// HeldBytes bounds the bodies and headers that a subscription holds, from
	// their arrival until they are settled, or that a reader has fetched ahead.
	// One message is always let through, however large. It is always positive.
	HeldBytes int
	// MaxAcquired is the Delivery.Acquired above which the proxy gives up.
	MaxAcquired int64

	// Reader is the name under which a stream's offsets are stored.
	Reader string
	Start  Start
	// Incarnation belongs to the provider. The proxy passes the same Source to
	// every BrokerConn.Read of one call, one at a time and across connections, so the
	// first can note here which stream it read and later ones can check that.
	Incarnation string
}

// Binding routes the messages of an address that match a key or, on a FILTER
// address, a set of headers.
type Binding struct {
	Key     string
	Headers map[string]string
	// Any is satisfied by one of the Headers rather than all.
	Any bool
}

// DeadLetter is where a queue's rejected messages go.
type DeadLetter struct {
	Address string
	Subject string
	// Implied is set when the client gave no subject.
	Implied bool
	// Queue collects them. It is nil for the default address, which routes by name.
	Queue *Source
}

// Start is where a stream's reader begins.
type Start struct {
	From Origin
	// Offset applies to FromOffset.
	Offset int64
}

// Origin is what a Start is relative to.
type Origin int

// The origins.
const (
	FromNext Origin = iota
	FromLastChunk
	FromStored
	FromOffset
)

// Identify returns what names a source at the broker, ignoring its settings.
func Identify(src *arkepb.Source) (*Source, error) {
	s := &Source{Name: src.GetName(), Reader: src.GetName(), Address: src.GetAddress(), TTL: Unset, Expires: Unset, HeldBytes: DefaultHeldBytes}
	switch src.GetType() {
	case arkepb.Source_STREAM:
		s.Kind = Stream
		if group := src.GetOptions()["ConsumerGroup"]; group != "" && src.GetSingleActiveConsumer() {
			s.Reader = group
		}
	case arkepb.Source_TEMPORARY:
		s.Kind = Classic
	case arkepb.Source_QUEUE:
		s.Kind = Classic
		if !src.GetAutoDelete() {
			s.Kind, s.Name = Quorum, strings.TrimSuffix(s.Name, quorumSuffix)+quorumSuffix
		}
	default:
		return nil, invalid("unknown source type %d", src.GetType())
	}
	switch {
	case s.Address.GetName() == "":
		return nil, invalid("the source's address needs a name")
	case s.Name == "":
		return nil, invalid("the source needs a name")
	}
	if err := checkName("source name", s.Name); err != nil {
		return nil, err
	}
	return s, checkName("ConsumerGroup", s.Reader)
}

// CheckOptions refuses options that the source's type does not have.
func CheckOptions(src *arkepb.Source) error {
	known := queueOptions
	if src.GetType() == arkepb.Source_STREAM {
		known = streamOptions
	}
	for _, key := range slices.Sorted(maps.Keys(src.GetOptions())) {
		if !slices.Contains(known, key) {
			return invalid("%.64q is an unsupported option for a %s source; it takes %s", key, src.GetType(), strings.Join(known, ", "))
		}
	}
	return nil
}

// ParseSource reads a source whose options have passed CheckOptions.
func ParseSource(src *arkepb.Source, maxPrefetch int) (*Source, error) {
	s, err := Identify(src)
	if err != nil {
		return nil, err
	}
	if err := CheckAddress(s.Address); err != nil {
		return nil, err
	}
	s.Exclusive, s.SingleActive = src.GetExclusive(), src.GetSingleActiveConsumer()
	s.DeclareOnly = src.GetDeclareOnly()
	s.Prefetch = min(max(int(src.GetPrefetchCount()), 1), maxPrefetch)
	s.Bindings, err = bindings(src)
	if err != nil {
		return nil, err
	}
	if s.Kind == Stream {
		return s, s.parseStream(src)
	}
	return s, s.parseQueue(src)
}

// KeepsBindings reports whether bindings that the source no longer lists must
// stay. Whoever reads a dead-letter queue would otherwise cut off its supply.
func (s *Source) KeepsBindings() bool {
	return strings.HasSuffix(s.Name, deadLetterSuffix)
}

// Lists reports whether the source has a binding with this key.
func (s *Source) Lists(key string) bool {
	return slices.ContainsFunc(s.Bindings, func(b Binding) bool { return b.Key == key })
}

func (s *Source) parseQueue(src *arkepb.Source) (err error) {
	options := src.GetOptions()
	s.TTL, err = duration(options, "MessageTTL", time.Millisecond, 0)
	if err != nil {
		return err
	}
	s.Expires, err = duration(options, "Expires", time.Millisecond, 1)
	if err != nil {
		return err
	}
	if s.Expires == Unset && (src.GetAutoDelete() || s.Exclusive) {
		s.Expires = defaultExpiry
		s.ExpiresImplied = true
	}

	address, hasAddress := options["DeadLetterAddress"]
	subject := options["DeadLetterSubject"]
	switch {
	case address == "" && subject == "":
		return nil
	case !hasAddress:
		return invalid("option DeadLetterSubject needs DeadLetterAddress")
	}
	s.DeadLetter = &DeadLetter{Address: address, Subject: subject, Implied: subject == ""}
	if subject == "" {
		s.DeadLetter.Subject = s.Name
	}
	if err := checkName("DeadLetterSubject", subject); err != nil || address == "" {
		return err
	}
	s.DeadLetter.Queue = &Source{
		Name:     strings.TrimSuffix(s.Name, quorumSuffix) + deadLetterSuffix,
		Kind:     Classic,
		Address:  &arkepb.Address{Name: address},
		Bindings: []Binding{{Key: s.DeadLetter.Subject}},
		TTL:      Unset,
		Expires:  Unset,
	}
	if err := checkName("DeadLetterAddress", address); err != nil {
		return err
	}
	return checkName("dead-letter queue name", s.DeadLetter.Queue.Name)
}

func (s *Source) parseStream(src *arkepb.Source) (err error) {
	options := src.GetOptions()
	switch {
	case src.GetAutoDelete() || s.Exclusive:
		return invalid("streams do not support auto_delete or exclusive")
	case s.SingleActive && options["ConsumerGroup"] == "":
		return invalid("single_active_consumer on a stream needs the ConsumerGroup option")
	}
	s.TTL, err = duration(options, "MessageTTL", time.Second, 0)
	if err != nil {
		return err
	}
	switch offset := strings.ToLower(options["Offset"]); offset {
	case "", "next":
		s.Start.From = FromNext
	case "first":
		s.Start.From = FromOffset
	case "last":
		s.Start.From = FromLastChunk
	case "continue":
		s.Start.From = FromStored
	default:
		n, err := strconv.ParseInt(offset, 10, 64)
		if err != nil || n < 0 {
			return invalid("invalid Offset %.64q; use first, last, next, continue or a number from 0", options["Offset"])
		}
		s.Start = Start{From: FromOffset, Offset: n}
	}
	return nil
}

func duration(options map[string]string, key string, unit time.Duration, least int64) (time.Duration, error) {
	text, ok := options[key]
	if !ok {
		return Unset, nil
	}
	most := math.MaxInt64 / int64(unit)
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		return 0, invalid("option %s must be an integer from %d to %d, not %.64q", key, least, most, text)
	}
	return time.Duration(n) * unit, nil
}

func bindings(src *arkepb.Source) ([]Binding, error) {
	address, filters := src.GetAddress(), src.GetFilters()
	keys := address.GetSubjects()
	switch {
	case address.GetType() == arkepb.Address_STREAM:
		return nil, nil
	case address.GetType() != arkepb.Address_FILTER || len(filters) == 0:
		filters = []*arkepb.Filter{nil}
	case len(keys) == 0:
		keys = []string{""}
	}
	if n := len(keys) * len(filters); n > maxBindings {
		return nil, invalid("the source has %d bindings; the limit is %d", n, maxBindings)
	}
	var all []Binding
	for _, filter := range filters {
		var headers map[string]string
		if filter != nil {
			headers = make(map[string]string)
		}
		for _, match := range filter.GetMatches() {
			headers[match.GetName()] = match.GetValue()
		}
		if err := CheckHeaders(headers); err != nil {
			return nil, err
		}
		for _, key := range keys {
			all = append(all, Binding{Key: key, Headers: headers, Any: filter.GetType() == arkepb.Filter_ANY})
		}
	}
	return all, nil
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}
