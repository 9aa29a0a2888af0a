package broker

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	statsTimeout     = 15 * time.Second
	statsConcurrency = 8
	maxStatsGroup    = 10_000
)

var errNoOffset = status.Error(codes.NotFound, "Offset not found")

func (consumerService) SourceStats(ctx context.Context, src *arkepb.Source) (*arkepb.SourceStats, error) {
	s, err := sessionOf(ctx)
	if err != nil {
		return nil, err
	}
	return s.stats(ctx, src), nil
}

func (consumerService) SourceStatsGroup(ctx context.Context, group *arkepb.Sources) (*arkepb.SourceStatsCollection, error) {
	s, err := sessionOf(ctx)
	if err != nil {
		return nil, err
	}
	if n := len(group.GetSources()); n > maxStatsGroup {
		return nil, status.Errorf(codes.InvalidArgument, "the group has %d sources; the limit is %d", n, maxStatsGroup)
	}
	all := make([]*arkepb.SourceStats, len(group.GetSources()))
	var lookups errgroup.Group
	lookups.SetLimit(statsConcurrency)
	for i, src := range group.GetSources() {
		lookups.Go(func() error {
			all[i] = s.stats(ctx, src)
			return nil
		})
	}
	return &arkepb.SourceStatsCollection{Stats: all}, lookups.Wait()
}

func (s *session) stats(ctx context.Context, src *arkepb.Source) *arkepb.SourceStats {
	ctx, cancel := context.WithTimeout(ctx, statsTimeout)
	defer cancel()
	stats, err := s.lookUp(ctx, src)
	if stats == nil {
		stats = &arkepb.SourceStats{}
	}
	stats.Name, stats.Error = src.GetName(), wireError(err)
	return stats
}

// lookUp returns what it learned before an error, too.
func (s *session) lookUp(ctx context.Context, src *arkepb.Source) (*arkepb.SourceStats, error) {
	source, err := provider.Identify(src)
	if err != nil {
		return nil, err
	}
	conn, err := s.current()
	if err != nil {
		return nil, err
	}
	stats, err := conn.Stats(ctx, source)
	if err != nil || source.Kind != provider.Stream {
		return stats, err
	}
	stats.MessageCount = 0
	_, last, err := conn.Tail(ctx, source)
	if err != nil {
		return stats, err
	}
	if last == provider.NoOffset {
		return stats, errNoOffset
	}
	stored, err := conn.StoredOffset(ctx, source)
	stats.LastOffset, stats.CurrentOffset = last, max(stored, 0)
	return stats, err
}
