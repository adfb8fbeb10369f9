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

// positionCheck records, for each source, whether one of Tine's connectors parsed any of its positions, and a
// partition whose position none could parse. The store does not record a source's kind, so an unparsed position is
// damage only if others of that source did parse.
type positionCheck struct {
	known    map[string]bool
	unparsed map[string]string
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
	c.unparsed[source] = partition
	return nil
}

func (c positionCheck) addTo(report state.Report) topologyCheck {
	t := topologyCheck{Report: report}
	for _, source := range slices.Sorted(maps.Keys(c.unparsed)) {
		if c.known[source] {
			t.Damage = append(t.Damage, state.Damage{
				Part:    "source " + source,
				Problem: fmt.Sprintf("the position of %.80q does not parse as its others do", c.unparsed[source]),
			})
		} else {
			t.Unknown = append(t.Unknown, source)
		}
	}
	return t
}
