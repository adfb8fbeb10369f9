package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/file"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/state"
)

// positionCheck notes, for each source, whether one of Tine's connectors can read some
// of its positions, and a partition whose position none can. The store does not record a
// source's kind, so only both together are damage.
type positionCheck struct {
	known   map[string]bool
	strange map[string]string
}

func (c positionCheck) check(source, partition string, position []byte) error {
	p := positions{partition: position}
	_, asFile := file.Recall(p, nil) // Unlike Partitions, it needs none of the files.
	_, asKafka := kafka.Partitions(p)
	_, asStream := redisstream.Partitions(p)
	for _, err := range []error{asFile, asKafka, asStream} {
		if !errors.Is(err, batch.ErrMismatch) {
			c.known[source] = true
			return err
		}
	}
	c.strange[source] = partition
	return nil
}

func (c positionCheck) addTo(report state.Report) topologyCheck {
	t := topologyCheck{Report: report}
	for _, source := range slices.Sorted(maps.Keys(c.strange)) {
		if c.known[source] {
			t.Damage = append(t.Damage, state.Damage{Part: "source " + source, Problem: fmt.Sprintf("the position of %.80q does not parse as its others do", c.strange[source])})
		} else {
			t.Unknown = append(t.Unknown, source)
		}
	}
	return t
}
