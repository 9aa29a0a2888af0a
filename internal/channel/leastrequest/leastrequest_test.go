package leastrequest

import (
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
)

func TestParseConfig(t *testing.T) {
	for text, want := range map[string]uint32{
		`{}`: 2, `{"choiceCount":3}`: 3, `{"choiceCount":99}`: 10, `{"choiceCount":1}`: 0, `{"choiceCount":-2}`: 0, `[]`: 0,
	} {
		parsed, err := Builder{}.ParseConfig([]byte(text))
		if got, _ := parsed.(config); got.draws != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %d draws and %v, want %d", text, got.draws, err, want)
		}
	}
}

func TestAFailedPickIsNotCounted(t *testing.T) {
	only := backend{base.NewErrPicker(balancer.ErrNoSubConnAvailable), new(atomic.Int32)}
	if _, err := (&picker{minDraws, []backend{only}}).Pick(balancer.PickInfo{}); err == nil || only.load.Load() != 0 {
		t.Errorf("got %v with a load of %d", err, only.load.Load())
	}
}
