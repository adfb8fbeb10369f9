package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

type checkCommand struct {
	target
	output
	ownerFlags
}

// storeCheck is what a check has found in one store.
type storeCheck struct {
	Store string `json:"store"`
	OK    bool   `json:"ok"`
	// Error says why it is not OK, and what to do.
	Error string `json:"error,omitempty"`
	// Copied is true if the file is in use, so a copy from the running topology was checked instead of the file's
	// pages.
	Copied     bool            `json:"copied,omitempty"`
	File       *bolt.Layout    `json:"file,omitempty"`
	Damage     []state.Damage  `json:"damage"`
	Topologies []topologyCheck `json:"topologies"`
}

type topologyCheck struct {
	state.Report
	// Unknown lists the sources whose positions tine cannot parse.
	Unknown []string `json:"unknown_sources,omitempty"`
}

func (c checkCommand) Run(ctx context.Context) error {
	locations, err := c.locations()
	if err != nil {
		return err
	}
	all := make([]storeCheck, len(locations))
	var report strings.Builder
	for i, location := range locations {
		s := &all[i]
		*s = storeCheck{Damage: []state.Damage{}, Topologies: []topologyCheck{}}
		failure := c.check(ctx, location, s)
		failure = errors.Join(failure, s.verdict(stores.Scheme(location) == ""))
		s.OK = failure == nil
		if !s.OK {
			s.Error = text.Redact(failure.Error())
		}
		err = errors.Join(err, failure)
		report.WriteString(s.String())
	}
	return errors.Join(err, show(c.output, all, report.String()))
}

func (c checkCommand) check(ctx context.Context, location string, s *storeCheck) (err error) {
	var store state.Store
	if stores.Scheme(location) != "" {
		store, err = stores.Open(location, true)
	} else {
		store, err = s.openFile(ctx, location)
	}
	switch {
	case errors.Is(err, bolt.ErrInUse):
		return c.readCopy(ctx, location, c.Topology, func(store state.Store) error {
			s.Copied = true
			return c.checkAll(ctx, store, s)
		})
	case errors.Is(err, batch.ErrCorrupt):
		s.Damage = append(s.Damage, state.Damage{Part: "file", Problem: err.Error()})
		return nil
	case err != nil:
		return err
	}
	s.Store = displayName(location, store)
	return errors.Join(c.checkAll(ctx, store, s), store.Close())
}

const bookkeeping = "bookkeeping"

func (s *storeCheck) openFile(ctx context.Context, path string) (state.Store, error) {
	if err := checkPath(path); err != nil {
		return nil, err
	}
	s.Store = path
	store, layout, err := bolt.OpenChecked(ctx, path)
	if err != nil {
		return nil, err
	}
	for _, flaw := range layout.Flaws {
		s.Damage = append(s.Damage, state.Damage{Part: bookkeeping, Problem: flaw})
	}
	s.File = &layout
	return store, nil
}

func (c checkCommand) checkAll(ctx context.Context, store state.Store, s *storeCheck) error {
	names, err := c.names(ctx, store, s.Store)
	for _, name := range names {
		kinds := positionCheck{known: map[string]bool{}, unparsed: map[string]string{}}
		report, failure := state.Check(ctx, store, name, state.CheckOptions{Position: kinds.check})
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("topology %s: %w", name, failure))
			continue
		}
		s.Topologies = append(s.Topologies, kinds.addTo(report))
	}
	return err
}

// verdict returns an error that says what is damaged and what to do, or nil.
func (s storeCheck) verdict(isFile bool) error {
	var parts []string
	for _, d := range s.Damage {
		if d.Part != bookkeeping {
			parts = append(parts, "its structure")
		}
	}
	for _, t := range s.Topologies {
		for _, d := range t.Damage {
			parts = append(parts, fmt.Sprintf("%s of topology %s", d.Part, t.Topology))
		}
	}
	advice := "Run `tine state restore BACKUP`, or `tine state reset` to compute everything again"
	switch {
	case len(parts)+len(s.Damage) == 0:
		return nil
	case len(parts) == 0:
		parts = []string{"its bookkeeping"}
		advice = "Run `tine state compact`, which fixes that, before you start a topology on it"
	case isFile:
		advice = "Back up any topology in it that is sound, and move the file aside. " +
			"Then run `tine state restore BACKUP`, or start the topology to compute everything again"
	}
	return fmt.Errorf("%s is damaged: %s. %s", s.Store, printable(strings.Join(parts, ", ")), advice)
}

func (s storeCheck) String() string {
	var lines []string
	damage := func(indent string, all []state.Damage) {
		for _, d := range all {
			lines = append(lines, fmt.Sprintf("%sDAMAGED %s: %s", indent, printable(d.Part), printable(d.Problem)))
		}
	}
	if s.File != nil {
		lines = append(lines, fmt.Sprintf("file %s: %s, of which %s in %d pages are in use",
			s.Store, size(s.File.Bytes), size(s.File.Used), s.File.Pages))
	} else if s.Copied {
		lines = append(lines, fmt.Sprintf("file %s is in use, so this is a copy from its topology; "+
			"stop that to check the file's pages too", s.Store))
	}
	damage("", s.Damage)
	for _, t := range s.Topologies {
		lines = append(lines, fmt.Sprintf("topology %s in %s, at txid %d", printable(t.Topology), s.Store, t.TxID))
		lines = append(lines, "  journal: "+count(t.Entries, "entry", "entries"))
		for _, p := range t.Parts {
			if strings.HasPrefix(p.Name, "$") { // The engine's own.
				continue
			}
			line := fmt.Sprintf("  %s %s: %s", p.Kind, printable(p.Name), count(p.Rows, "row", "rows"))
			if p.Kind == state.Output {
				line = fmt.Sprintf("  sink %s: %s in the journal", printable(p.Name), count(p.Changes, "record", "records"))
			} else if p.Changes > 0 {
				line += fmt.Sprintf(", and %d in the journal", p.Changes)
			}
			if p.Kind == state.Positions && slices.Contains(t.Unknown, p.Name) {
				line += "; tine does not know their format, and cannot judge them"
			}
			lines = append(lines, line)
		}
		damage("  ", t.Damage)
	}
	if s.OK && len(s.Topologies) == 0 {
		lines = append(lines, s.Store+" holds no topology")
	} else if s.OK {
		lines = append(lines, "no damage found in "+s.Store)
	}
	return strings.Join(append(lines, ""), "\n")
}
