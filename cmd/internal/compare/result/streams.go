package result

import (
	"fmt"
	"math"
)

// Streams is how many messages a contestant's streams had. A server that ends
// them early sends only right messages, and looks faster for it.
type Streams struct {
	// Alike is set if every stream answered the same request.
	Alike    bool  `json:"alike,omitempty"`
	Count    int64 `json:"count"`
	Messages int64 `json:"messages"`
}

func (s *Streams) add(round Streams) {
	s.Alike = round.Alike
	s.Count += round.Count
	s.Messages += round.Messages
}

// departure says how the length of s's streams is unlike that of model's, or returns nothing.
func (s Streams) departure(model Streams) string {
	if s.Count == 0 || model.Count == 0 {
		return ""
	}
	ours, theirs := float64(s.Messages)/float64(s.Count), float64(model.Messages)/float64(model.Count)
	// Where lengths vary, their means may differ by chance: five standard errors
	// if they vary as much as the mean is large, and a little for the mix of requests.
	allowed := max(ours, theirs) * (0.05 + 5/math.Sqrt(float64(min(s.Count, model.Count))))
	fixedLength := model.Alike && model.Count >= minSample && model.Messages%model.Count == 0
	if fixedLength {
		allowed = 0
	}
	if math.Abs(ours-theirs) <= allowed {
		return ""
	}
	return fmt.Sprintf("its streams have %.6g messages on average, not %.6g", ours, theirs)
}
