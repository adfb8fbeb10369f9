package kafka

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tine/tine/batch"
)

const format = 1

// key identifies a partition.
type key struct {
	topic  string
	number int32
}

// name is what the store and the commands call the partition.
func (k key) name() string { return fmt.Sprintf("%s/%d", k.topic, k.number) }

// inWords is for a message.
func (k key) inWords() string { return fmt.Sprintf("partition %d of %s", k.number, k.topic) }

func sortedKeys[V any](m map[key]V) []key {
	return slices.SortedFunc(maps.Keys(m), func(a, b key) int {
		return cmp.Or(strings.Compare(a.topic, b.topic), cmp.Compare(a.number, b.number))
	})
}

// position is what the store holds for a partition, under the name TOPIC/NUMBER.
// docs/stored-format.md describes the fields.
type position struct {
	Format  int    `json:"kafka"`
	TopicID string `json:"topic_id"`
	First   int64  `json:"first"`
	Offset  int64  `json:"offset"`
	Epoch   int32  `json:"epoch"`
	Initial int32  `json:"initial,omitempty"`
	Seek    string `json:"seek,omitempty"`
}

func (p position) encode() []byte {
	p.Format = format
	data, _ := json.Marshal(p) // Strings and numbers always encode.
	return data
}

// initialPrefix and a reader's number name its list of the topics that a source of several had when it first ran.
// The first commit may have no position of some topic, which would otherwise pass for a later one, and miss its start.
const initialPrefix = "initial:"

type initialList struct {
	Format int            `json:"kafka"`
	Topics []initialTopic `json:"topics"`
}

type initialTopic struct {
	Name       string `json:"name"`
	TopicID    string `json:"topic_id"`
	Partitions int32  `json:"partitions"`
}

func encodeInitial(topics []initialTopic) []byte {
	data, _ := json.Marshal(initialList{format, topics}) // Strings and numbers always encode.
	return data
}

// progress is all that a source has stored.
type progress struct {
	positions map[key]position
	initial   []initialTopic
}

func decodeProgress(stored map[string][]byte) (progress, error) {
	all := progress{positions: map[key]position{}}
	for name, data := range stored {
		var p position
		if err := json.Unmarshal(data, &p); err != nil || p.Format < 1 {
			return progress{}, batch.Errorf(batch.ErrMismatch, "its stored positions are not those of a Kafka topic: "+
				"give the source a new name to read one")
		}
		if p.Format > format {
			return progress{}, batch.Errorf(batch.ErrMismatch, "its stored positions are in format %d, which needs a newer Tine", p.Format)
		}
		var list initialList
		if strings.HasPrefix(name, initialPrefix) && json.Unmarshal(data, &list) == nil {
			all.initial = append(all.initial, list.Topics...)
			continue
		}
		topic, digits, _ := strings.Cut(name, "/")
		number, err := strconv.ParseUint(digits, 10, 31)
		if err != nil || p.Offset < 0 || p.Seek != "" && p.Seek != toOldest && p.Seek != toEnd {
			return progress{}, batch.Errorf(batch.ErrCorrupt, "the stored position of %q is damaged: restore a backup", name)
		}
		all.positions[key{topic, int32(number)}] = p
	}
	return all, nil
}

// topics returns the names of those that have a position, in order.
func (p progress) topics() (names []string) {
	for _, k := range sortedKeys(p.positions) {
		names = append(names, k.topic)
	}
	return slices.Compact(names)
}
