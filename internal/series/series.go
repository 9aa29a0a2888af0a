// Package series keeps the OpenTelemetry attribute sets that name time series. A set
// is sorted and hashed when it is made, which costs more than recording with it, so
// each is made once. The package knows no metric's name.
package series

import (
	"strconv"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
)

// SecondBounds are gRFC A66's bucket boundaries for durations, which otelgrpc shares.
var SecondBounds = []float64{
	0, 0.00001, 0.00005, 0.0001, 0.0003, 0.0006, 0.0008, 0.001, 0.002, 0.003, 0.004, 0.005, 0.006, 0.008,
	0.01, 0.013, 0.016, 0.02, 0.025, 0.03, 0.04, 0.05, 0.065, 0.08, 0.1, 0.13, 0.16, 0.2, 0.25, 0.3, 0.4,
	0.5, 0.65, 0.8, 1, 2, 5, 10, 20, 50, 100,
}

// Usable follows OpenTelemetry's rule that telemetry never fails the program:
// an error goes to the global handler.
func Usable[Instrument any](instrument Instrument, err error, fallback Instrument) Instrument {
	if err != nil {
		otel.Handle(err)
		return fallback
	}
	return instrument
}

// StatusName returns the name that gRPC's specification gives a code.
func StatusName(c codes.Code) string {
	if c > codes.Unauthenticated {
		return "CODE(" + strconv.FormatUint(uint64(c), 10) + ")"
	}
	return code.Code_name[int32(c)]
}

// A ByStatus holds one attribute set for each of gRPC's status codes, made when it is
// first needed. Its zero value is ready, and it is safe for concurrent use.
type ByStatus struct {
	options [codes.Unauthenticated + 1]atomic.Pointer[[]metric.RecordOption]
}

// Get returns the options that record with the set of c, which attributes lists.
// A peer can send any number as a code, so the sets of other codes are not kept.
func (b *ByStatus) Get(c codes.Code, attributes func(codes.Code) []attribute.KeyValue) []metric.RecordOption {
	standard := c <= codes.Unauthenticated
	if standard {
		if kept := b.options[c].Load(); kept != nil {
			return *kept
		}
	}
	options := []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attributes(c)...))}
	if standard {
		b.options[c].Store(&options)
	}
	return options
}
