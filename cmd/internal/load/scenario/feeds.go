package scenario

import (
	"errors"
	"fmt"

	"github.com/godwit/godwit/cmd/internal/load/feed"
	"github.com/godwit/godwit/cmd/internal/load/templates"
)

// rowsRendered is how many rows of a feed are tried in each step before the run.
const rowsRendered = 10_000

// openFeeds comes last, because a table's header is known by the columns that
// the steps use.
func (b *compiler) openFeeds() (err error) {
	var sharing []*Step
	for _, step := range b.plan.Calls {
		hasOwn := step.Config != b.config && step.Config.Feed != ""
		switch {
		case hasOwn:
			step.Feed, err = b.openFeed(step.Config.Feed, []*Step{step})
			if err != nil {
				return err
			}
		case step.uses.Row && b.config.Feed == "":
			return step.Fault(errors.New("a row is used, but there is no feed"))
		default:
			sharing = append(sharing, step)
		}
	}
	if b.config.Feed != "" {
		b.plan.Feed, err = b.openFeed(b.config.Feed, sharing)
	}
	return err
}

func (b *compiler) openFeed(path string, steps []*Step) (*feed.Cycle[feed.Row], error) {
	var uses templates.Uses
	for _, step := range steps {
		uses.Add(step.uses)
	}
	if !uses.Row {
		b.plan.warn(fmt.Sprintf("nothing uses the rows of %s; write {{.Row.COLUMN}} in data or metadata", path))
	}
	rows, err := feed.OpenRows(path, uses.Columns)
	if err != nil {
		return nil, fmt.Errorf("feed: %w", err)
	}
	held, _ := rows.Held()
	for _, step := range steps {
		builder := step.Source.NewBuilder()
		for i := 0; step.uses.Row && i < min(len(held), rowsRendered); i++ {
			if err := builder.CheckRow(held[i]); err != nil {
				return nil, step.Fault(fmt.Errorf("with row %d of %s: %w", i+1, path, err))
			}
		}
	}
	return rows, nil
}
