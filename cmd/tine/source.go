package main

import (
	"bytes"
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

type sourceListCommand struct {
	target
	output
}

type sourceListing struct {
	Source     string      `json:"source"`
	Partitions []partition `json:"partitions"`
}

func (c sourceListCommand) Run(ctx context.Context) error {
	location, err := c.readOne(ctx, undamaged(func(s storedTopology) error {
		all := []sourceListing{}
		var text strings.Builder
		for _, source := range s.catalog.Names(state.Positions) {
			partitions, err := s.partitions(ctx, source)
			if err != nil {
				return fmt.Errorf("source %s: %w", source, err)
			}
			all = append(all, sourceListing{source, append([]partition{}, partitions...)})
			if len(partitions) == 0 {
				fmt.Fprintf(&text, "source %s: no positions yet\n", source)
			} else {
				fmt.Fprintf(&text, "source %s\n  %s\n", source, lines(partitions, "\n  "))
			}
		}
		return show(c.output, all, text.String())
	}))
	return whileInUse(err, location, "`tine status` shows how far behind each source is; to see its partitions, "+stopFirst)
}

// positions reads a source's positions. It works even while a running topology is folding them.
func (s storedTopology) positions(ctx context.Context, source string) (positions, error) {
	p := positions{}
	table := state.TableID{Kind: state.Positions, Name: source}
	return p, s.scan(ctx, state.TableScan{Table: table, Visit: func(partition, position []byte) error {
		p[string(partition)] = bytes.Clone(position)
		return nil
	}})
}

func (s storedTopology) partitions(ctx context.Context, source string) ([]partition, error) {
	p, err := s.positions(ctx, source)
	if err != nil {
		return nil, err
	}
	return kindOf(ctx, s.catalog, source, p).describe(ctx, p)
}

func lines(all []partition, between string) string {
	texts := make([]string, len(all))
	for i, p := range all {
		texts[i] = printable(p.Text)
	}
	return strings.Join(texts, between)
}

type seekCommand struct {
	target
	Source    string `help:"The source." placeholder:"NAME" required:""`
	Partition string `help:"The file, the Redis stream, or Kafka's TOPIC/NUMBER." placeholder:"NAME"`
	To        string `help:"${seek_to_help}" placeholder:"PLACE"`
	Lost      bool   `help:"Give up the unread lines of all files that are gone, in place of --partition and --to."`
	confirmFlag
	output
}

func (c seekCommand) Run(ctx context.Context) error {
	if c.Lost != (c.To == "") || c.Lost && c.Partition != "" {
		return errWhereTo
	}
	var catalog state.Catalog
	var done []partition
	seek := func(p positions) (changed positions, err error) {
		changed, done, err = kindOf(ctx, catalog, c.Source, p).seek(ctx, p, c)
		return changed, err
	}
	err := c.change(ctx, undamaged(func(s storedTopology) error {
		catalog = s.catalog
		// Only an inbox deletes what is skipped, in time, so a seek in any other source does not ask.
		if _, isInbox := catalog.Inboxes[c.Source]; !isInbox {
			return catalog.Has(state.TableID{Kind: state.Positions, Name: c.Source})
		}
		p, err := s.positions(ctx, c.Source)
		if err == nil {
			_, err = seek(p)
		}
		if err != nil || len(done) == 0 {
			return err
		}
		return c.ask(fmt.Sprintf("This skips the events before number %s that wait in inbox %s of topology %s. "+
			"Only a restore reads them again, and only while they are kept.%s", c.To, c.Source, s.name, s.stopWarning()))
	}), func(store state.Store, topology string) error {
		if err := state.Reposition(ctx, store.Ledger(topology), rand.Uint64(), c.Source, seek); err != nil {
			return fmt.Errorf("source %s: %w", c.Source, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return show(c.output, sourceListing{c.Source, append([]partition{}, done...)}, cmp.Or(lines(done, "\n"), "nothing to skip")+"\n")
}
