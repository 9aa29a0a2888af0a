package activity

import (
	"cmp"
	"math/bits"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
)

const (
	// The last minute is kept in slots, beside the one that is being filled.
	slotLength = 10 * time.Second
	slotCount  = 7
	// Each doubling of a time in microseconds has four buckets. The last begins after a day.
	bucketCount = 4 * 36
	codeCount   = codes.Unauthenticated + 1
)

// recent holds the calls of one method that ended in about the last minute.
type recent struct{ slots [slotCount]slot }

type slot struct {
	number  int64 // how many slots came before it
	codes   [codeCount]int64
	buckets [bucketCount]uint32
	longest []ending // the longest first, and at most Listed
}

type ending struct {
	peer net.Addr
	took time.Duration
	code codes.Code
}

func longerFirst(a, b ending) int { return cmp.Compare(b.took, a.took) }

func (r *recent) add(now time.Duration, e ending) {
	number := int64(now / slotLength)
	s := &r.slots[number%slotCount]
	if s.number < number {
		*s = slot{number: number}
	}
	if e.code >= codeCount {
		e.code = codes.Unknown
	}
	s.codes[e.code]++
	s.buckets[bucketOf(e.took)]++
	if len(s.longest) == Listed {
		if e.took <= s.longest[Listed-1].took {
			return
		}
		s.longest = s.longest[:Listed-1]
	}
	place, _ := slices.BinarySearchFunc(s.longest, e, longerFirst)
	s.longest = slices.Insert(s.longest, place, e)
}

// firstSlot returns the number of the oldest slot that still counts.
func firstSlot(now time.Duration) int64 { return max(int64(now/slotLength)-slotCount+1, 0) }

// sum adds up the slots that still count.
func (r *recent) sum(now time.Duration) slot {
	var sum slot
	for i := range r.slots {
		s := &r.slots[i]
		if s.number < firstSlot(now) {
			continue
		}
		for code, count := range s.codes {
			sum.codes[code] += count
		}
		for bucket, count := range s.buckets {
			sum.buckets[bucket] += count
		}
		sum.longest = append(sum.longest, s.longest...)
	}
	slices.SortFunc(sum.longest, longerFirst)
	return sum
}

// bucketOf keeps the three leading bits of a time in microseconds.
func bucketOf(took time.Duration) int {
	microseconds := uint64(max(took.Microseconds(), 0))
	shift := max(bits.Len64(microseconds)-3, 0)
	return min(4*shift+int(microseconds>>shift), bucketCount-1)
}

// bucketEnd returns the least time that is beyond a bucket.
func bucketEnd(bucket int) time.Duration {
	shift := max(bucket/4-1, 0)
	return time.Duration(bucket-4*shift+1) << shift * time.Microsecond
}

// percentile returns the time within which that percentage of the slot's calls ended.
func (s *slot) percentile(percent, calls int64) time.Duration {
	rank := (calls*percent + 99) / 100
	for bucket, count := range s.buckets {
		rank -= int64(count)
		if rank <= 0 {
			return min(bucketEnd(bucket), s.longest[0].took)
		}
	}
	return s.longest[0].took
}
