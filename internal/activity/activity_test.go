package activity

import (
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
)

func TestABoardReportsTheLastMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var power Switch
		board, stop := power.Watch()
		defer stop()
		call := func(name string, took time.Duration, code codes.Code) {
			c := board.Begin(name, nil)
			time.Sleep(took)
			c.End(code)
		}
		stuck := board.Begin("/watch", nil)
		call("/forgotten", 9*time.Second, codes.Internal)
		time.Sleep(71 * time.Second)
		for range 97 {
			call("/get", time.Millisecond, codes.OK)
		}
		call("/get", time.Millisecond, codes.Internal)
		call("/get", 2*time.Second, codes.DeadlineExceeded)
		call("/get", 3*time.Second, codes.DeadlineExceeded)

		report := board.Report()
		want := []Method{
			{Name: "/get", Ended: 100, Failed: 3, PerSecond: 100 / report.Window.Seconds(), Failures: []Failure{{codes.DeadlineExceeded, 2}, {codes.Internal, 1}},
				Median: 1024 * time.Microsecond, P99: 2_097_152 * time.Microsecond, Longest: 3 * time.Second},
			{Name: "/watch", Running: 1},
		}
		if report.Window != 65_098*time.Millisecond || !reflect.DeepEqual(report.Methods, want) {
			t.Errorf("got  %+v\nwant %+v", report.Methods, want)
		}
		if len(report.Running) != 1 || report.Running[0].Took != 85_098*time.Millisecond {
			t.Errorf("running: %+v", report.Running)
		}
		if len(report.Ended) != Listed || report.Ended[1] != (LongCall{Method: "/get", Took: 2 * time.Second, Code: codes.DeadlineExceeded}) {
			t.Errorf("ended: %+v", report.Ended)
		}
		stuck.End(codes.Code(99))
		if got := board.Report().Ended[0]; got.Method != "/watch" || got.Code != codes.Unknown {
			t.Errorf("the longest is %+v", got)
		}
	})
}

func TestCallsMayEndInAnyOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board, stop := new(Switch).Watch()
		defer stop()
		var calls []*Call
		for range 5 {
			calls = append(calls, board.Begin("/m", nil))
			time.Sleep(time.Second)
		}
		for _, i := range []int{2, 0, 4} {
			calls[i].End(codes.OK)
		}
		board.Begin("/m", nil)
		var ages []time.Duration
		for _, c := range board.Report().Running {
			ages = append(ages, c.Took)
		}
		if want := []time.Duration{4 * time.Second, 2 * time.Second, 0}; !reflect.DeepEqual(ages, want) {
			t.Errorf("got %v, want %v", ages, want)
		}
	})
}

func TestOldStreamsOfOneMethodHideNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board, stop := new(Switch).Watch()
		defer stop()
		for range 2 * Listed {
			board.Begin("/watch", nil)
		}
		time.Sleep(time.Hour)
		board.Begin("/stuck", nil)
		time.Sleep(time.Minute)
		running := board.Report().Running
		if len(running) != Listed || running[0].Method != "/watch" || running[Listed-1].Method != "/stuck" {
			t.Errorf("running: %+v", running)
		}
	})
}

func TestABucketEndsWithinAQuarterOfItsTimes(t *testing.T) {
	for took := 8 * time.Microsecond; took < 24*time.Hour; took += took / 17 {
		if end := bucketEnd(bucketOf(took)); end <= took || end > took+took/4 {
			t.Errorf("%v is in a bucket that ends at %v", took, end)
		}
	}
}

func TestTheLastWatcherTurnsTheBoardOff(t *testing.T) {
	var power Switch
	first, stopFirst := power.Watch()
	second, stopSecond := power.Watch()
	stopFirst()
	stopFirst()
	if first != second || power.Board() != first {
		t.Error("the second watcher has lost the board")
	}
	stopSecond()
	if power.Board() != nil {
		t.Error("calls are still counted")
	}
}
