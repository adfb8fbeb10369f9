package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/tine/tine/state"
)

type sourceCommands struct {
	List sourceListCommand `cmd:"" help:"List the partitions of each source, and how far they are counted."`
	Seek seekCommand       `cmd:"" help:"Skip input on purpose: lost lines, an edited file, a line over the limit. It never moves back."`
}

type sourceListCommand struct{ target }

func (c sourceListCommand) Run(ctx context.Context) error {
	return c.read(ctx, func(_ string, s stored) error {
		for _, source := range s.catalog.Names(state.Positions) {
			positions, err := state.ReadPositions(ctx, s.ledger, s.head, source)
			var lines []string
			if err == nil {
				lines, err = kindOf(ctx, s.catalog, source, positions).describe(ctx, positions)
			}
			switch {
			case err != nil:
				return fmt.Errorf("source %s: %w", source, err)
			case len(lines) == 0:
				fmt.Printf("source %s: no positions yet\n", source)
			default:
				fmt.Printf("source %s\n  %s\n", source, strings.Join(lines, "\n  "))
			}
		}
		return nil
	})
}

type seekCommand struct {
	target
	Source    string `help:"The source." placeholder:"NAME" required:""`
	Partition string `help:"The file, the Redis stream, or Kafka's TOPIC/NUMBER." placeholder:"NAME"`
	To        string `help:"Where to go on. A file: a line, or end. Kafka: an offset, oldest or end. Redis: an ID, or next. An inbox: an event's number." placeholder:"PLACE"`
	Lost      bool   `help:"Give up the unread lines of all files that are gone, in place of --partition and --to."`
}

func (c seekCommand) Run(ctx context.Context) error {
	if c.Lost != (c.To == "") || c.Lost && c.Partition != "" {
		return errWhereTo
	}
	var catalog state.Catalog
	var done []string
	seek := func(p positions) (changed positions, err error) {
		changed, done, err = kindOf(ctx, catalog, c.Source, p).seek(ctx, p, c)
		return changed, err
	}
	err := c.change(ctx, func(s stored) error {
		catalog = s.catalog
		return s.catalog.Has(state.TableID{Kind: state.Positions, Name: c.Source})
	}, func(store state.Store, topology string) error {
		if err := state.Reposition(ctx, store.Ledger(topology), rand.Uint64(), c.Source, seek); err != nil {
			return fmt.Errorf("source %s: %w", c.Source, err)
		}
		return nil
	})
	if err == nil {
		fmt.Println(cmp.Or(strings.Join(done, "\n"), "nothing to skip"))
	}
	return err
}
