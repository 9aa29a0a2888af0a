// Package parked is the command "godwit-broker parked", with which an operator
// lists, inspects and replays parked messages. It is an ordinary client of a
// running proxy, and knows nothing of brokers.
package parked

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/parkedpb"
)

// NewCommand returns the command with its subcommands.
func NewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "parked",
		Short: "List, inspect and replay the messages that could not be delivered",
		Long: "A message that passes the delivery limit with no dead-letter address, or that no\n" +
			"client could receive, is parked. These commands reach it through a running proxy.\n" +
			"They read the broker's account from BROKER_USERNAME and BROKER_PASSWORD.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	t := new(target)
	t.addFlags(command.PersistentFlags())
	command.AddCommand(listCommand(t), showCommand(t), replayCommand(t))
	return command
}

// A job is one run of a subcommand, connected to its broker.
type job struct {
	client     parkedpb.ParkedClient
	queue      *parkedpb.Queue
	ids        []string
	out, notes io.Writer
}

// run makes a cobra action of work, whose arguments are a source and any ids.
func (t *target) run(work func(context.Context, job) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		ctx, conn, err := t.connect(command.Context())
		if err == nil {
			defer conn.Close()
			err = work(ctx, job{
				client: parkedpb.NewParkedClient(conn), queue: &parkedpb.Queue{Name: args[0], Temporary: t.temporary},
				ids: slices.Compact(slices.Sorted(slices.Values(args[1:]))), out: command.OutOrStdout(), notes: command.ErrOrStderr(),
			})
		}
		if s, ok := status.FromError(err); ok && err != nil {
			return fmt.Errorf("%s: %s", s.Code(), s.Message())
		}
		return err
	}
}

// each visits the job's messages, and returns how many there were.
func (j job) each(ctx context.Context, contents bool, visit func(*parkedpb.ParkedMessage) error) (int, error) {
	stream, err := j.client.List(ctx, &parkedpb.ListRequest{Queue: j.queue, Ids: j.ids, Contents: contents})
	if err != nil {
		return 0, err
	}
	for count := 0; ; count++ {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return count, nil
		}
		if err == nil {
			err = visit(message)
		}
		if err != nil {
			return count, err
		}
	}
}

func listCommand(t *target) *cobra.Command {
	return &cobra.Command{
		Use:   "list SOURCE",
		Short: "List a source's parked messages, oldest first",
		Args:  cobra.ExactArgs(1),
		RunE:  t.run(list),
	}
}

func list(ctx context.Context, j job) error {
	table := tabwriter.NewWriter(j.out, 0, 0, 2, ' ', 0)
	heading := "ID\tPARKED\tREASON\tBYTES\n"
	count, err := j.each(ctx, false, func(m *parkedpb.ParkedMessage) error {
		_, err := fmt.Fprintf(table, "%s%s\t%s\t%s\t%d\n", heading, word(m.GetId()), parkedAt(m), word(m.GetReason()), m.GetBodySize())
		heading = ""
		return err
	})
	flushed := table.Flush()
	switch {
	case err != nil:
		return err
	case count > 0:
		return flushed
	case j.queue.GetTemporary():
		_, err = fmt.Fprintf(j.notes, "nothing is parked for the TEMPORARY source %q\n", j.queue.GetName())
	default:
		_, err = fmt.Fprintf(j.notes, "nothing is parked for the QUEUE source %q; a TEMPORARY one needs --temporary\n", j.queue.GetName())
	}
	return err
}

func showCommand(t *target) *cobra.Command {
	var bodyOnly bool
	command := &cobra.Command{
		Use:   "show SOURCE ID",
		Short: "Print a parked message, and leave it parked",
		Args:  cobra.ExactArgs(2),
		RunE: t.run(func(ctx context.Context, j job) error {
			count, err := j.each(ctx, true, func(m *parkedpb.ParkedMessage) error {
				if bodyOnly {
					_, err := j.out.Write(m.GetBody())
					return err
				}
				return describe(j.out, m)
			})
			if err == nil && count == 0 {
				return fmt.Errorf("no message with id %q is parked for %q", j.ids[0], j.queue.GetName())
			}
			return err
		}),
	}
	command.Flags().BoolVar(&bodyOnly, "body", false, "write only the body, byte for byte")
	return command
}

func replayCommand(t *target) *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "replay SOURCE (ID... | --all)",
		Short: "Move parked messages back to their source",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || all == (len(args) > 1) {
				return errors.New("replay takes a source and either ids or --all")
			}
			return nil
		},
		RunE: t.run(func(ctx context.Context, j job) error {
			response, err := j.client.Replay(ctx, &parkedpb.ReplayRequest{Queue: j.queue, Ids: j.ids, All: all})
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(j.out, "replayed %d\n", response.GetReplayed())
			if missing := int64(len(j.ids)) - response.GetReplayed(); missing > 0 {
				return fmt.Errorf("%d of the ids are not parked for %q", missing, j.queue.GetName())
			}
			return err
		}),
	}
	command.Flags().BoolVar(&all, "all", false, "replay every parked message of the source")
	return command
}

// describe quotes whatever a publisher wrote, so that it cannot drive a terminal.
func describe(out io.Writer, m *parkedpb.ParkedMessage) error {
	text := fmt.Appendf(nil, "id: %s\nparked: %s\nreason: %s\n", word(m.GetId()), parkedAt(m), word(m.GetReason()))
	for _, name := range slices.Sorted(maps.Keys(m.GetHeaders())) {
		text = fmt.Appendf(text, "header: %q = %q\n", name, m.GetHeaders()[name])
	}
	text = fmt.Appendf(text, "bytes: %d\nbody: %.1024q\n", m.GetBodySize(), m.GetBody())
	_, err := out.Write(text)
	return err
}

func parkedAt(m *parkedpb.ParkedMessage) string {
	if m.GetParkedAt() == nil {
		return "unknown"
	}
	return m.GetParkedAt().AsTime().Format(time.RFC3339)
}

// word quotes text only if it has something to escape.
func word(text string) string {
	if quoted := strconv.Quote(text); len(quoted) != len(text)+2 {
		return quoted
	}
	return text
}
