package simulation

import (
	"runtime/debug"
	"testing"
)

// A run has a small heap and makes much garbage, so the collector would otherwise run almost all the time.
func TestMain(m *testing.M) {
	debug.SetGCPercent(400)
	m.Run()
}
