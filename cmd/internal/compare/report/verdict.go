package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// contestantsInVerdict is how many contestants the opening sentence has room for.
const contestantsInVerdict = 4

// A phrase is text with a tone.
type phrase struct {
	Text string
	Tone tone
}

func plain(text string) phrase { return phrase{Text: text} }

// verdict says how an entry did against its scenario's reference.
func verdict(run *result.Run, scenario *result.Scenario, entry *result.Entry) phrase {
	switch {
	case entry.Failure != nil && entry.Failure.NotRun:
		return plain("not run")
	case entry.Failure != nil:
		return phrase{"failed", worse}
	case !scenario.Sound(entry):
		return phrase{"wrong answers", worse}
	case entry == scenario.Reference():
		return plain("reference")
	}
	switch d := run.Against(scenario, entry); d.Verdict {
	case result.Better:
		return phrase{d.String(), better}
	case result.Worse:
		return phrase{d.String(), worse}
	case result.NoDifference:
		return plain("no difference")
	case result.TooFewRounds:
		return plain("too few rounds")
	default:
		return plain("-")
	}
}

// A standing is how one contestant did in all the scenarios where it was not the reference.
type standing struct {
	name string
	// better and worse hold factors above 1.
	better, worse                  []float64
	level, unjudged, wrong, failed int
}

func (s *standing) add(run *result.Run, scenario *result.Scenario, entry *result.Entry) {
	switch d := run.Against(scenario, entry); {
	case entry.Failure != nil:
		s.failed++
	case !scenario.Sound(entry):
		s.wrong++
	case d.Verdict == result.Better:
		s.better = append(s.better, d.Factor())
	case d.Verdict == result.Worse:
		s.worse = append(s.worse, d.Factor())
	case d.Verdict == result.NoDifference:
		s.level++
	default:
		s.unjudged++
	}
}

// clauses says what happened to the contestant, the gravest news first.
func (s *standing) clauses() []phrase {
	total := len(s.better) + len(s.worse) + s.level + s.unjudged + s.wrong + s.failed
	var clauses []phrase
	add := func(count int, text string, t tone) {
		switch {
		case count == 0:
			return
		case total == 1:
		case count == 2 && total == 2:
			text += " in both scenarios"
		case count == total:
			text += fmt.Sprintf(" in all %d scenarios", total)
		case len(clauses) == 0:
			text += fmt.Sprintf(" in %d of %d scenarios", count, total)
		default:
			text += fmt.Sprintf(" in %d", count)
		}
		clauses = append(clauses, phrase{text, t})
	}
	add(s.failed, "failed", worse)
	add(s.wrong, "gave wrong answers", worse)
	add(len(s.worse), "is "+factors(s.worse)+" worse", worse)
	add(len(s.better), "is "+factors(s.better)+" better", better)
	add(s.level, "is no different", neutral)
	add(s.unjudged, "has too few rounds to judge", neutral)
	return clauses
}

func factors(all []float64) string {
	if len(all) == 0 {
		return ""
	}
	least, most := fmt.Sprintf("%.2fx", slices.Min(all)), fmt.Sprintf("%.2fx", slices.Max(all))
	if least == most {
		return least
	}
	return least + " to " + most
}

func standings(run *result.Run) []*standing {
	var all []*standing
	for _, scenario := range Measured(run) {
		for _, entry := range scenario.Entries {
			soundReference := entry == scenario.Reference() && scenario.Sound(entry)
			notRun := !tookPart(entry) || entry.Failure != nil && entry.Failure.NotRun
			if soundReference || notRun {
				continue
			}
			i := slices.IndexFunc(all, func(s *standing) bool { return s.name == entry.Contestant })
			if i < 0 {
				i = len(all)
				all = append(all, &standing{name: entry.Contestant})
			}
			all[i].add(run, scenario, entry)
		}
	}
	// A contestant that cannot be trusted is never the one left out for lack of room.
	slices.SortStableFunc(all, func(a, b *standing) int { return min(b.failed+b.wrong, 1) - min(a.failed+a.wrong, 1) })
	return all
}

// opening is the one sentence that says how the whole run came out.
func opening(run *result.Run) []phrase {
	all := standings(run)
	if len(all) == 0 {
		return []phrase{plain("No two contestants were measured side by side, so there is no verdict.")}
	}
	sentence := []phrase{plain(yardstick(run))}
	for i, s := range all[:min(len(all), contestantsInVerdict)] {
		if i > 0 {
			sentence = append(sentence, plain("; "))
		}
		sentence = append(sentence, plain(s.name+" "))
		clauses := s.clauses()
		for j, clause := range clauses {
			switch {
			case j == 0:
			case j == len(clauses)-1:
				sentence = append(sentence, plain(" and "))
			default:
				sentence = append(sentence, plain(", "))
			}
			sentence = append(sentence, clause)
		}
	}
	if rest := len(all) - contestantsInVerdict; rest > 0 {
		sentence = append(sentence, plain(fmt.Sprintf("; the tables have %d more", rest)))
	}
	return append(sentence, plain("."))
}

// yardstick opens the sentence with what the contestants were set against.
func yardstick(run *result.Run) string {
	var references, metrics []string
	for _, scenario := range Measured(run) {
		if reference := scenario.Reference(); reference != nil {
			references = append(references, reference.Contestant)
			metrics = append(metrics, scenario.Headline().Label)
		}
	}
	references, metrics = slices.Compact(references), slices.Compact(metrics)
	switch {
	case len(references) == 0:
		return ""
	case len(references) > 1:
		return "Against each scenario's reference, "
	case len(metrics) > 1:
		return "Against " + references[0] + ", "
	}
	return "Against " + references[0] + " on " + metrics[0] + ", "
}

func join(phrases []phrase, write func(phrase) string) string {
	var out strings.Builder
	for _, p := range phrases {
		out.WriteString(write(p))
	}
	return out.String()
}
