package kafka

import (
	"fmt"
	"maps"
	"strconv"

	"github.com/tine/tine/batch"
)

// Only a broker knows where these are, so a seek stores the word, and the next reader looks it up.
const toOldest, toEnd = "oldest", "end"

// Partition says how far a partition is counted.
type Partition struct {
	// Name is TOPIC/NUMBER.
	Name string
	// Offset is the first that is not counted.
	Offset int64
	// Seek is "oldest" or "end" while such a [Seek] waits for the topology's next start.
	Seek string
}

// String describes the position, as "tine source list" prints it.
func (p Partition) String() string {
	counted := fmt.Sprintf("%s: goes on at offset %d", p.Name, p.Offset)
	switch p.Seek {
	case toOldest:
		return counted + ", or if that is lost, at the oldest uncounted record that the next start finds"
	case toEnd:
		return fmt.Sprintf("%s: skips from offset %d to the end that the next start finds", p.Name, p.Offset)
	}
	return counted
}

// Partitions lists a source's stored positions in order. It asks no broker. Those
// of another kind of source are a [batch.ErrMismatch].
func Partitions(positions map[string][]byte) ([]Partition, error) {
	stored, err := decodeProgress(positions)
	var all []Partition
	for _, k := range sortedKeys(stored.positions) {
		all = append(all, Partition{k.name(), stored.positions[k].Offset, stored.positions[k].Seek})
	}
	return all, err
}

// Seek skips input on purpose. It asks no broker, and returns the positions that
// change, for state.Reposition. [Partitions] of those says what it has done.
//
// partition is TOPIC/NUMBER, or TOPIC for all of that topic. to is an offset, "end", or "oldest",
// which gives up only what is lost. An offset that moves back is a [batch.ErrInvalid],
// and positions of another kind of source are a [batch.ErrMismatch].
func Seek(positions map[string][]byte, partition, to string) (changed map[string][]byte, _ error) {
	stored, err := decodeProgress(positions)
	if err != nil {
		return nil, err
	}
	decoded, topics := stored.positions, stored.topics()
	if len(decoded) == 0 {
		return nil, batch.Errorf(batch.ErrInvalid, "it has no positions yet")
	}
	maps.DeleteFunc(decoded, func(k key, _ position) bool { return partition != k.topic && partition != k.name() })
	topic := "TOPIC"
	if len(topics) == 1 {
		topic = topics[0]
	}
	word := to == toOldest || to == toEnd
	offset, err := strconv.ParseInt(to, 10, 64)
	switch {
	case len(decoded) == 0:
		return nil, batch.Errorf(batch.ErrInvalid, "it has no partition %q: "+
			"give %s/NUMBER as `tine source list` shows it, or %[2]s for all", partition, topic)
	case !word && err != nil:
		return nil, batch.Errorf(batch.ErrInvalid, "a Kafka partition moves to an offset, to oldest or to end, and not to %q", to)
	case !word && len(decoded) > 1:
		return nil, batch.Errorf(batch.ErrInvalid, "an offset belongs to one partition: give %s/NUMBER", partition)
	}
	changed = map[string][]byte{}
	for k, p := range decoded {
		name, moved := k.name(), p
		switch {
		case word:
			moved.Seek = to
		case offset < p.Offset:
			return nil, batch.Errorf(batch.ErrInvalid, "%s is counted up to offset %d, and a seek never moves back", name, p.Offset-1)
		case offset > p.Offset:
			moved.Offset, moved.Epoch, moved.Seek = offset, noEpoch, ""
		default:
			moved.Seek = ""
		}
		if moved != p {
			changed[name] = moved.encode()
		}
	}
	return changed, nil
}
