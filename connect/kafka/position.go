package kafka

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/tine/tine/batch"
)

const format = 1

// position is what the store holds for a partition, under the name TOPIC/NUMBER.
// docs/kafka.md describes the fields.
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

func partitionName(topic string, number int32) string { return fmt.Sprintf("%s/%d", topic, number) }

// decodePositions returns the positions of one topic by partition.
func decodePositions(stored map[string][]byte) (topic string, positions map[int32]position, _ error) {
	positions = map[int32]position{}
	for name, data := range stored {
		var p position
		if err := json.Unmarshal(data, &p); err != nil || p.Format < 1 {
			return "", nil, batch.Errorf(batch.ErrMismatch, "its stored positions are not those of a Kafka topic: "+
				"give the source a new name to read one")
		}
		if p.Format > format {
			return "", nil, batch.Errorf(batch.ErrMismatch, "its stored positions are in format %d, which needs a newer Tine", p.Format)
		}
		of, digits, _ := strings.Cut(name, "/")
		number, err := strconv.ParseUint(digits, 10, 31)
		if err != nil || topic != "" && of != topic || p.Offset < 0 || p.Seek != "" && p.Seek != toOldest && p.Seek != toEnd {
			return "", nil, batch.Errorf(batch.ErrCorrupt, "the stored position of %q is damaged: restore a backup", name)
		}
		topic, positions[int32(number)] = of, p
	}
	return topic, positions, nil
}
