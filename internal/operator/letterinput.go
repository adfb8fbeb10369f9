package operator

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/panics"
	"github.com/tine/tine/internal/tasks"
)

// LetterInput is [batch.KeptLetter.Input], decoded. Its fields are stored in this order, and then the graph's shape is appended.
type LetterInput struct {
	// Input is the number of the step's input.
	Input int
	// Types is the JSON of the schemas of Key and Value. Only a pair has a key.
	Types, Key, Value []byte
	// Shape is two words. The first differs between graphs, in which a step that has no name of its own may be another
	// one. The second differs after a migration, when the record may have an old key or unit.
	Shape string
}

// ParseLetterInput reports whether some bytes are one.
func ParseLetterInput(stored []byte) (in LetterInput, ok bool) {
	f := &tasks.Frame{Rest: stored}
	in = LetterInput{Input: int(f.Number()), Types: f.Bytes(), Key: f.Bytes(), Value: f.Bytes(), Shape: string(f.Rest)}
	return in, f.Err == nil && in.Input >= 0
}

// recordCodec is the stored form of a stream's records. The key of a pair has its own, since it says where the record must go.
type recordCodec struct {
	chunkWire
	types []byte
	err   error
}

type recordTypes struct {
	Key   *codec.Schema `json:"key,omitempty"`
	Value codec.Schema  `json:"value"`
}

var pairPackage = reflect.TypeFor[batch.Pair[int, int]]().PkgPath()

func (t *Type) recordCodec() *recordCodec {
	if c := t.stored.Load(); c != nil {
		return c
	}
	var keys *codec.Key
	if t.reflected.PkgPath() == pairPackage && strings.HasPrefix(t.reflected.Name(), "Pair[") {
		keys, _ = codec.NewKey(t.reflected.Field(0).Type) // With a type that is no key, the pair is a value like any other.
	}
	wire, err := newChunkWire(t, keys)
	c := &recordCodec{chunkWire: wire.(chunkWire), err: err}
	if err == nil {
		c.types, c.err = json.Marshal(c.schemas())
	}
	t.stored.Store(c)
	return c
}

func (c *recordCodec) schemas() recordTypes {
	types := recordTypes{Value: c.values.Schema()}
	if c.keys != nil {
		types.Key = new(c.keys.Schema())
	}
	return types
}

// encodeInput returns nil for a record that cannot be stored.
func encodeInput(record Records, input int) (stored []byte) {
	c := record.typ.recordCodec()
	if c.err != nil {
		return nil
	}
	err := panics.Catch(func() (err error) {
		var key []byte
		if c.keys != nil {
			key = c.keys.Append(nil, record.data)
		}
		value, err := c.values.Append(nil, unsafe.Add(record.data, c.valueAt))
		stored = tasks.AppendBytes(tasks.AppendBytes(tasks.AppendBytes(tasks.AppendNumber(nil, input), c.types), key), value)
		return err
	})
	if err != nil {
		return nil
	}
	return stored
}

// Decode returns the record, if it reads whole as one of a type.
func (in LetterInput) Decode(t *Type) (Records, error) {
	c := t.recordCodec()
	if c.err != nil {
		return Records{}, c.err
	}
	if string(in.Types) != string(c.types) {
		if err := in.fits(c.schemas()); err != nil {
			return Records{}, err
		}
	}
	record := t.Make(1)
	return record, panics.Catch(func() (err error) {
		if c.keys != nil {
			err = c.keys.Decode(in.Key, record.data)
		}
		return cmp.Or(err, c.values.Decode(in.Value, unsafe.Add(record.data, c.valueAt)))
	})
}

// KeySchema returns nil unless the record is a pair.
func (in LetterInput) KeySchema() *codec.Schema {
	var types recordTypes
	_ = json.Unmarshal(in.Types, &types) // Decode reports that.
	return types.Key
}

func (in LetterInput) fits(now recordTypes) error {
	var old recordTypes
	if err := json.Unmarshal(in.Types, &old); err != nil {
		return err
	}
	if (old.Key == nil) != (now.Key == nil) {
		return errors.New("only one of its record and the step's input has a key")
	}
	if old.Key != nil {
		if _, err := old.Key.Evolve(*now.Key); err != nil {
			return fmt.Errorf("its key is of type %s, and the step takes %s", old.Key, now.Key)
		}
	}
	if _, err := old.Value.Evolve(now.Value); err != nil {
		return fmt.Errorf("its record is of type %s, and the step takes %s: %w", old.Value, now.Value, err)
	}
	return nil
}
