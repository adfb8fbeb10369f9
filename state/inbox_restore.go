package state

import (
	"cmp"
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
	// spans has the events that are stored. There is more than one after a restore that found some gone, or was interrupted.
	spans []span
}

// span is a run of consecutive groups, with the numbers of its first and last event.
type span struct{ firstGroup, lastGroup, first, last uint64 }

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
			s := all.of(table.Name)
			s.done = done
			s.last = max(s.last, done.Passed)
		}
	}
}

// noteRow takes the rows of the log in key order, and reports whether this one is well-formed.
func (s *inboxSummary) noteRow(key, value []byte) (ok bool) {
	_, isHashes := inboxrow.GroupOf(inboxrow.Hashes, key)
	group, isEvents := inboxrow.GroupOf(inboxrow.Events, key)
	switch {
	case string(key) == inboxrow.End:
		end, ok := inboxrow.ParseEnd(value)
		s.last = max(s.last, end.Passed)
		return ok
	case string(key) == inboxrow.ErasKey:
		s.eras, ok = inboxrow.ParseEras(value)
		return ok
	case isHashes:
		return inboxrow.HashList(value).WellFormed()
	case isEvents:
		return s.noteGroup(group, value)
	}
	return true
}

func (s *inboxSummary) noteGroup(group uint64, row []byte) (ok bool) {
	if len(row) < 8 || !Rows(row[8:]).WellFormed(false) {
		return false
	}
	first := binary.BigEndian.Uint64(row)
	last := first - 1
	for range Rows(row[8:]).All() {
		last++
	}
	s.last = max(s.last, last)
	if n := len(s.spans); n > 0 && s.spans[n-1].lastGroup+1 == group {
		s.spans[n-1].lastGroup = group
		s.spans[n-1].last = last
	} else {
		s.spans = append(s.spans, span{group, group, first, last})
	}
	return true
}

// lastEvent prefers the position's era, since a topology that reads another's inbox has counted events that its own lacks.
func (s *inboxSummary) lastEvent() inboxrow.EventRef {
	if s.done.Passed == s.last && s.done.Era != 0 {
		return s.done.Last()
	}
	return s.eras.Ref(s.last)
}

// isWhole reads all of a table, and reports whether the store and wellFormed have found no damage.
func isWhole(ctx context.Context, ledger Ledger, table TableID, wellFormed func(key, value []byte) bool) (bool, error) {
	for from := []byte{}; from != nil; {
		page, err := ledger.Scan(ctx, table, from, scanRows)
		if errors.Is(err, batch.ErrCorrupt) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		for key, value := range page.Rows.All() {
			if !wellFormed(key, value) {
				return false, nil
			}
		}
		from = page.Next
	}
	return true, nil
}

func isIndexRow(key, value []byte) bool {
	_, isID := inboxrow.ParseKey(key)
	_, isRemembered := inboxrow.ParseRemembered(value)
	_, isIndexed := inboxrow.ParseIndexed(value)
	return isID && isRemembered || string(key) == inboxrow.IndexedKey && isIndexed
}

// sharesHistory reports whether the shorter of two inboxes is the start of the other. Events of the first release have no
// era to tell that by, so for those the answer is given.
func sharesHistory(a, b *inboxSummary, ifUnknown bool) bool {
	if a.last > b.last {
		a, b = b, a
	}
	last := a.lastEvent()
	switch {
	case a.last == 0:
		return true
	case last.Era == 0:
		return ifUnknown && b.eras.Ref(a.last).Era == 0
	}
	return b.eras.Allow(last)
}

// sharedEvents counts the events that two inboxes had before their histories parted, which is where an era begins.
func sharedEvents(a, b *inboxSummary) (shared uint64) {
	for _, era := range slices.Concat(a.eras, b.eras) {
		before := min(era.Number-1, a.last, b.last)
		if event := a.eras.Ref(before); event.Era != 0 && event == b.eras.Ref(before) {
			shared = max(shared, before)
		}
	}
	return shared
}

// toReplay counts the events that a backup has not counted: those that it or the stored inbox has, and those that neither has.
func toReplay(old, now *inboxSummary) (replayed, gone uint64) {
	spans := slices.Concat(old.spans, now.spans)
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	at := old.done.Passed
	for _, s := range spans {
		gone += max(s.first-1, at) - at
		at = max(at, s.last)
	}
	last := max(old.last, now.last)
	gone += last - at
	return last - old.done.Passed - gone, gone
}

// InboxOutcome says what a restore does with the events of an inbox that the backup has not counted.
type InboxOutcome struct {
	Name string `json:"name"`
	// Replayed counts those that the topology will read again. Gone counts those that are no longer kept, at which it will stop.
	Replayed uint64 `json:"replayed"`
	Gone     uint64 `json:"gone"`
	// Discarded counts the events that only the replaced inbox has had, if the backup is of another history.
	Discarded uint64 `json:"discarded"`
	// Damaged says that the replaced inbox cannot be read, and so is discarded.
	Damaged bool `json:"damaged,omitempty"`
}

// keptInbox is a stored inbox that takes the place of the backup's.
type keptInbox struct {
	*inboxSummary
	schema codec.Schema
	// indexed says that its index of ids is kept too. A damaged one is not, and the inbox makes it again from its log.
	indexed bool
}

// lacks reports whether a row of the backup's inbox is to be added: it has events that were waiting, and have been swept since.
func (k keptInbox) lacks(table TableID, key []byte, done inboxrow.Place) bool {
	group, isEvents := inboxrow.GroupOf(inboxrow.Events, key)
	stored := func(s span) bool { return s.firstGroup <= group && group <= s.lastGroup }
	return table.Kind == Events && isEvents && group >= done.Group && !slices.ContainsFunc(k.spans, stored)
}

// chooseInboxes returns the stored inboxes that go on from those of a backup, and what becomes of each.
func chooseInboxes(ctx context.Context, ledger Ledger, head Head, m manifest, sameName bool) (map[string]keptInbox, []InboxOutcome, error) {
	stored, err := ReadCatalog(head)
	if err != nil { // The events may be whole all the same.
		stored = m.Catalog
	}
	kept := map[string]keptInbox{}
	outcomes := []InboxOutcome{}
	for _, name := range stored.Names(Events) {
		old, now := m.inboxes.of(name), &inboxSummary{}
		whole, err := isWhole(ctx, ledger, TableID{Events, name}, now.noteRow)
		if err != nil {
			return nil, nil, err
		}
		outcome := InboxOutcome{Name: name}
		_, wasInbox := m.Catalog.Inboxes[name]
		switch {
		case !whole:
			outcome.Damaged = true
		case !wasInbox && (!sameName || slices.Contains(m.Catalog.Sources, name)), !sharesHistory(old, now, sameName):
			outcome.Discarded = now.last - sharedEvents(old, now)
		case now.last < old.last:
			outcome.Replayed, outcome.Gone = toReplay(old, &inboxSummary{})
		default:
			if former := m.formerName(now, stored); !wasInbox && former != "" {
				return nil, nil, batch.Errorf(batch.ErrInvalid, "inbox %[1]q has the name %[2]q in the backup: "+
					"first run `tine state rename --source %[1]s --to %[2]s`, so that its later events are kept", name, former)
			}
			indexed, err := isWhole(ctx, ledger, TableID{IDs, name}, isIndexRow)
			if err != nil {
				return nil, nil, err
			}
			kept[name] = keptInbox{now, stored.Inboxes[name], indexed}
			outcome.Replayed, outcome.Gone = toReplay(old, now)
		}
		if outcome != (InboxOutcome{Name: name}) {
			outcomes = append(outcomes, outcome)
		}
	}
	return kept, outcomes, nil
}

// mayBeRenamed reports whether a head has an inbox under a name that the backup lacks.
func (m manifest) mayBeRenamed(head Head) bool {
	stored, _ := ReadCatalog(head)
	return slices.ContainsFunc(stored.Names(Events), func(name string) bool { return !slices.Contains(m.Catalog.Sources, name) })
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
