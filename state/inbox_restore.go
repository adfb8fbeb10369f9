package state

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/inboxrow"
)

// inboxSummary is what a restore needs to know of an inbox, in a backup or in the store.
type inboxSummary struct {
	done inboxrow.Place // Only a backup's is read.
	last uint64         // The number of the last event.
	eras inboxrow.Eras
	// firstGroup and firstKept are the oldest group that has its events, and the first of those. firstKept is zero if there is none.
	firstGroup, firstKept uint64
}

// inboxSummaries has those of a backup, by name. It also takes positions of other sources, which do not parse.
type inboxSummaries map[string]*inboxSummary

func (all inboxSummaries) of(name string) *inboxSummary {
	if all[name] == nil {
		all[name] = &inboxSummary{}
	}
	return all[name]
}

func (all inboxSummaries) note(table TableID, rows Rows) {
	if table.Kind != Events && table.Kind != Positions {
		return
	}
	for key, value := range rows.All() {
		if table.Kind == Events {
			all.of(table.Name).noteRow(key, value)
		} else if done, ok := inboxrow.ParseEnd(value); ok && string(key) == inboxrow.Partition {
			all.of(table.Name).done = done
		}
	}
}

func (s *inboxSummary) noteRow(key, value []byte) {
	group, isEvents := inboxrow.GroupOf(inboxrow.Events, key)
	switch {
	case string(key) == inboxrow.End:
		end, _ := inboxrow.ParseEnd(value)
		s.last = max(s.last, end.Passed)
	case string(key) == inboxrow.ErasKey:
		s.eras, _ = inboxrow.ParseEras(value)
	case isEvents && len(value) >= 8 && Rows(value[8:]).WellFormed(false):
		number := binary.BigEndian.Uint64(value)
		if s.firstKept == 0 {
			s.firstGroup, s.firstKept = group, number
		}
		for range Rows(value[8:]).All() {
			s.last = max(s.last, number)
			number++
		}
	}
}

// summarize reads all of a stored inbox, so that one with damage is never kept.
func summarize(ctx context.Context, ledger Ledger, name string) (*inboxSummary, error) {
	s := &inboxSummary{}
	for _, kind := range []Kind{Events, IDs} {
		for from := []byte{}; from != nil; {
			page, err := ledger.Scan(ctx, TableID{kind, name}, from, scanRows)
			if err != nil {
				return nil, err
			}
			for key, value := range page.Rows.All() {
				if kind == Events {
					s.noteRow(key, value)
				}
			}
			from = page.Next
		}
	}
	return s, nil
}

// sharesHistory reports whether the shorter of two inboxes is the start of the other. Events of the first release have no
// era to tell that by, so for those the answer is given.
func sharesHistory(a, b *inboxSummary, ifUnknown bool) bool {
	if a.last > b.last {
		a, b = b, a
	}
	last := a.eras.Ref(a.last)
	switch {
	case a.last == 0:
		return true
	case last.Era == 0:
		return ifUnknown && b.eras.Ref(a.last).Era == 0
	}
	return b.eras.Allow(last)
}

// InboxOutcome says what a restore does with the events of an inbox that the backup has not counted.
type InboxOutcome struct {
	Name string `json:"name"`
	// Replayed counts those that the topology will read again. Gone counts those that are no longer kept, at which it will stop.
	Replayed uint64 `json:"replayed"`
	Gone     uint64 `json:"gone"`
	// Discarded counts the events of the replaced inbox, if the backup is of another one.
	Discarded uint64 `json:"discarded"`
	// Damaged says that the replaced inbox cannot be read, and so is discarded.
	Damaged bool `json:"damaged,omitempty"`
}

// keptInbox is a stored inbox that takes the place of the backup's.
type keptInbox struct {
	*inboxSummary
	schema codec.Schema
}

// lacks reports whether a row of the backup's inbox is to be added: it has events that were waiting, and have been swept since.
func (k keptInbox) lacks(table TableID, key []byte, done inboxrow.Place) bool {
	group, isEvents := inboxrow.GroupOf(inboxrow.Events, key)
	return table.Kind == Events && isEvents && group >= done.Group && (k.firstKept == 0 || group < k.firstGroup)
}

// chooseInboxes returns the stored inboxes that go on from those of a backup, and what becomes of each.
func chooseInboxes(
	ctx context.Context, ledger Ledger, stored Catalog, m manifest, sameName bool,
) (map[string]keptInbox, []InboxOutcome, error) {
	kept := map[string]keptInbox{}
	var outcomes []InboxOutcome
	for _, name := range stored.Names(Events) {
		outcome := InboxOutcome{Name: name}
		old := m.inboxes.of(name)
		old.last = max(old.last, old.done.Passed)
		now, err := summarize(ctx, ledger, name)
		_, wasInbox := m.Catalog.Inboxes[name]
		switch {
		case errors.Is(err, batch.ErrCorrupt):
			outcome.Damaged = true
		case err != nil:
			return nil, nil, err
		case !wasInbox && (!sameName || slices.Contains(m.Catalog.Sources, name)), !sharesHistory(old, now, sameName):
			outcome.Discarded = now.last
		case now.last >= old.last:
			if former := m.formerName(now, stored); !wasInbox && former != "" {
				return nil, nil, batch.Errorf(batch.ErrInvalid, "inbox %[1]q has the name %[2]q in the backup: "+
					"first run `tine state rename --source %[1]s --to %[2]s`, so that its later events are kept", name, former)
			}
			kept[name] = keptInbox{now, stored.Inboxes[name]}
			swept := now.last
			if now.firstKept > 0 {
				swept = now.firstKept - 1
			}
			outcome.Gone = max(swept, old.last) - old.last
			outcome.Replayed = now.last - old.done.Passed - outcome.Gone
		default:
			outcome.Replayed = old.last - old.done.Passed
		}
		outcomes = append(outcomes, outcome)
	}
	return kept, outcomes, nil
}

// formerName returns the name in the backup of a stored inbox that has been renamed since, or "".
func (m manifest) formerName(inbox *inboxSummary, stored Catalog) string {
	for _, name := range slices.Sorted(maps.Keys(m.Catalog.Inboxes)) {
		old := m.inboxes.of(name)
		if _, stillThere := stored.Inboxes[name]; !stillThere && old.last > 0 && sharesHistory(old, inbox, true) {
			return name
		}
	}
	return ""
}
