package stored

import (
	"errors"
	"strings"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state/redis"
	"github.com/tine/tine/trident"
)

func TestTopologyFromBeforeGroupsHasOne(t *testing.T) {
	server := redistest.Start(t)
	loadRedis(t, server, unzip(t, "testdata/v1", redisFile))
	before := server.Do(t, "DBSIZE")
	four := must(redis.Open(server.LossyURL() + "&groups=4"))(t)
	defer func() { check(t, four.Close()) }()
	_, err := trident.Start(t.Context(), newProgram(1, last, &sink{}).Topology, four)
	if !errors.Is(err, batch.ErrMismatch) || !strings.Contains(err.Error(), "was made with groups=1") {
		t.Errorf("a start with four groups gives %v", err)
	}
	if after := server.Do(t, "DBSIZE"); after != before {
		t.Errorf("the server had %s keys, and now has %s", before, after)
	}

	one := must(redis.Open(server.LossyURL() + "&groups=1"))(t)
	defer func() { check(t, one.Close()) }()
	unsettled(t, one)
}
