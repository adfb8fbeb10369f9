//go:build unix && interop

package integration

import (
	"testing"

	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/integration/internal/pgtest"
)

func TestInteropEachSourceReachesEachSinkOnceThroughKills(t *testing.T) {
	broker := kafkatest.Real(t)
	withSQL := func(t *testing.T, source string) *relay {
		db := pgtest.Start(t)
		db.Exec(t, "CREATE TABLE lines (line text)")
		r := newRelay(newWorkspace(t).with("RELAY_SQL="+db.URL()), source, broker)
		r.sinks["sql"] = func() []string { return db.Column(t, "SELECT line FROM lines") }
		return r
	}
	for _, source := range relaySources {
		t.Run(source, func(t *testing.T) { withSQL(t, source).survivesKills(20) })
	}
	t.Run("cluster", func(t *testing.T) { withSQL(t, "kafka").survivesInACluster(t) })
	t.Run("wordcount", func(t *testing.T) { countsKafka(t, broker) })
}
