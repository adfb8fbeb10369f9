// Package tridenttest runs a real topology in a unit test, with no server.
//
// Write the graph as a function of its sources and sinks. The test gives it a
// [Feed] and a [Sink], and runs it on the real engine and a temporary store:
//
//	lines := tridenttest.NewFeed[string]()
//	topology, counts := wordCount(lines)
//	kit := tridenttest.Start(t, topology)
//
//	lines.Add("to be", "or not to be")
//	kit.FailCommit()
//	kit.Commit()
//	kit.Restart()
//
//	if got := tridenttest.Rows(kit, counts)["be"]; got != 2 {
//		t.Errorf("be: got %d, want 2", got)
//	}
//
// The kit also works inside [testing/synctest], where retries take no time.
package tridenttest
