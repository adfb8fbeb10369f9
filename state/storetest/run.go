package storetest

import (
	"testing"

	"github.com/tine/tine/state"
)

// Open opens the store under test. Each test has a new directory, which stands
// for an empty store. A second call with one directory follows a Close, and
// must reach the same data. The suite closes every store that it opens.
type Open func(t *testing.T, dir string) state.Store

// Run checks a store against the contract, in subtests that run one at a time.
func Run(t *testing.T, open Open) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"UnknownTopologyIsEmpty", unknownTopologyIsEmpty},
		{"FenceChangesOnlyTheEpoch", fenceChangesOnlyTheEpoch},
		{"ReplacedWriterIsFenced", replacedWriterIsFenced},
		{"EpochsAreComparedWhole", epochsAreComparedWhole},
		{"ResentWritesApplyOnce", resentWritesApplyOnce},
		{"RacingWritersHaveOneWinner", racingWritersHaveOneWinner},
		{"TopologiesAreIsolated", topologiesAreIsolated},
		{"WritesSurviveReopening", writesSurviveReopening},

		{"CommitNeedsItsParent", commitNeedsItsParent},
		{"EntriesComeInOrder", entriesComeInOrder},
		{"EntriesOfAnySize", entriesOfAnySize},
		{"TrimNeedsAFoldedCommit", trimNeedsAFoldedCommit},
		{"MarksOnlyAdvance", marksOnlyAdvance},

		{"FoldComparesAndSetsTheCursor", foldComparesAndSetsTheCursor},
		{"UnfinishedFoldIsTakenOver", unfinishedFoldIsTakenOver},
		{"KeysAndValuesOfAnySize", keysAndValuesOfAnySize},
		{"EmptyIsNotAbsent", emptyIsNotAbsent},
		{"TablesAreIsolated", tablesAreIsolated},
		{"ScansComeInPages", scansComeInPages},
		{"ScanOutlastsFolds", scanOutlastsFolds},
		{"RowsComeInKeyOrder", rowsComeInKeyOrder},
		{"ReadsSeeWholePieces", readsSeeWholePieces},
		{"PutNeedsOnlyItsBasis", putNeedsOnlyItsBasis},
		{"SlicesAreNotShared", slicesAreNotShared},

		{"MoveWaitsForTheJournal", moveWaitsForTheJournal},
		{"MovesRenameAndDrop", movesRenameAndDrop},
		{"MoveReplacesItsTarget", moveReplacesItsTarget},
		{"ResentMovesApplyOnce", resentMovesApplyOnce},

		{"ResetLeavesOnlyTheCatalog", resetLeavesOnlyTheCatalog},
		{"ResetKeepsWhatItIsToldTo", resetKeepsWhatItIsToldTo},
		{"HoldsStopOnlyTrims", holdsStopOnlyTrims},

		{"AgreesWithAModel", agreesWithAModel},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newFixture(t, open)) })
	}
}
