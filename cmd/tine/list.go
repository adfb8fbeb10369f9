package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
)

type listCommand struct {
	target
	output
}

// listing is a stored topology, as a script gets it.
type listing struct {
	Topology   string         `json:"topology"`
	Store      string         `json:"store"`
	TxID       batch.TxID     `json:"txid"`
	Paused     bool           `json:"paused"`
	Unfinished bool           `json:"unfinished"`
	Sources    []string       `json:"sources"`
	Tables     []tableListing `json:"tables"`
	Sinks      []sinkListing  `json:"sinks"`
}

type tableListing struct {
	Name string `json:"name"`
	Key  string `json:"key"`
	// Entry is the type of the entries' keys, in a table of maps or lists.
	Entry string `json:"entry,omitempty"`
	Value string `json:"value"`
	// Derived says how a derived table is made.
	Derived string `json:"derived,omitempty"`
}

type sinkListing struct {
	Name string     `json:"name"`
	TxID batch.TxID `json:"txid"`
}

func (c listCommand) Run(ctx context.Context) error {
	locations, err := c.locations()
	if err != nil {
		return err
	}
	listings := []listing{}
	var text strings.Builder
	for _, location := range locations {
		failure := c.readAll(ctx, location, func(all []storedTopology) (damage error) {
			for _, s := range all {
				damage = errors.Join(damage, s.damage)
				if s.damage == nil {
					l := s.listing()
					listings = append(listings, l)
					text.WriteString(l.String())
				}
			}
			return damage
		})
		const advice = "ask the running topology, with `tine status`, or with `tine query` for its tables"
		err = errors.Join(err, whileInUse(failure, location, advice))
	}
	if err != nil && len(listings) == 0 {
		return err
	}
	return errors.Join(err, show(c.output, listings, text.String()))
}

func (s storedTopology) listing() listing {
	l := listing{
		Topology: s.name, Store: s.where, TxID: s.head.Commit.TxID, Paused: s.catalog.Paused, Unfinished: s.catalog.Unfinished,
		Sources: append([]string{}, s.catalog.Names(state.Positions)...), Tables: []tableListing{}, Sinks: []sinkListing{},
	}
	for _, name := range s.catalog.Names(state.Values) {
		schema := s.catalog.Tables[name]
		table := tableListing{Name: name, Key: schema.Key.String(), Value: schema.Value.String()}
		if schema.Entry != nil {
			table.Entry = schema.Entry.String()
		}
		if schema.Derived != nil {
			table.Derived = schema.Derived.String()
		}
		l.Tables = append(l.Tables, table)
	}
	for _, name := range s.catalog.Names(state.Output) {
		l.Sinks = append(l.Sinks, sinkListing{name, s.head.Marks[name].TxID})
	}
	return l
}

func (l listing) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "topology %s in %s, at txid %d\n", l.Topology, l.Store, l.TxID)
	if l.Unfinished {
		text.WriteString("  a restore or a reset has not finished\n")
	}
	if l.Paused {
		text.WriteString("  it is paused\n")
	}
	for _, name := range l.Sources {
		fmt.Fprintf(&text, "  source %s\n", name)
	}
	for _, t := range l.Tables {
		if t.Entry != "" {
			t.Key += " -> " + t.Entry
		}
		if t.Derived != "" {
			t.Value += ", " + t.Derived
		}
		fmt.Fprintf(&text, "  table %s: %s -> %s\n", t.Name, t.Key, t.Value)
	}
	for _, s := range l.Sinks {
		fmt.Fprintf(&text, "  sink %s: last given txid %d\n", s.Name, s.TxID)
	}
	return text.String()
}
