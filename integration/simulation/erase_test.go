package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

// singleOwner has its cards erased one by one. Each of the others has all erased at once, by prefix.
const singleOwner = 0

// erase erases a card or an owner. The last card of singleOwner is never asked for, and so must never go.
func (w *world) erase(ctx context.Context, p *process, h *trident.Handle) {
	if w.healed.Load() {
		return // An erasure that is unfinished by now must end with no help from a later one.
	}
	k := card{w.roll("erased card", partitions), w.roll("erased card", cardsPerOwner-1)}
	picked := func(other card) bool { return other == k || other.Owner == k.Owner && k.Owner != singleOwner }
	var done query.Erased
	var err error
	if k.Owner == singleOwner {
		done, err = trident.Erase(ctx, h, "cards", p.version.key(k))
	} else {
		done, err = trident.ErasePrefix(ctx, h, "cards", struct{ Owner int }{k.Owner})
	}
	if err == nil {
		w.count("erasures that have returned")
	}
	w.checkSnapshot(fmt.Sprint("reply to the erasure of ", k), done.TxID, err, func(s snapshot) bool {
		left := slices.AppendSeq(slices.Collect(maps.Keys(s.cards.counts)), maps.Keys(s.cards.lists))
		return !slices.ContainsFunc(left, picked)
	})
}

// halfErased reports whether a card has only its row or only its list, or an owner has lost some cards and not all.
func (s snapshot) halfErased() bool {
	if !maps.EqualFunc(s.cards.counts, s.cards.lists, func(n int, list []int) bool { return n == len(list) }) {
		return true
	}
	orders := map[int][]int{}
	for k, list := range s.cards.lists {
		orders[k.Owner] = append(orders[k.Owner], list...)
	}
	for owner, kept := range orders {
		if owner != singleOwner && len(kept) != s.read[owner]-slices.Min(kept)+1 {
			return true
		}
	}
	return false
}

// checkErased follows a commit that has read no orders. Each row and list must be as it was, or erased.
func (w *world) checkErased(commit batch.Commit, before, now snapshot) {
	want := cardRows{maps.Clone(before.cards.counts), maps.Clone(before.cards.lists)}
	mayGo := func(k card) bool { return w.erases && k != card{singleOwner, cardsPerOwner - 1} }
	maps.DeleteFunc(want.counts, func(k card, _ int) bool { return mayGo(k) && now.cards.counts[k] == 0 })
	maps.DeleteFunc(want.lists, func(k card, _ []int) bool { return mayGo(k) && now.cards.lists[k] == nil })
	w.demand(now.cards.equal(want), "%v has read no orders, and has changed the cards from %+v to %+v", commit, before.cards, now.cards)
	if !now.halfErased() {
		return
	}
	w.count("commits in the middle of an erasure")
	if w.happens("erasure", "a crash in the middle of an erasure", 0.15) {
		if w.migrates && w.happens("erasure", "a new build in the middle of an erasure", 0.5) {
			w.build.Add(1)
		}
		w.running.Go(w.crashAny)
	}
}
