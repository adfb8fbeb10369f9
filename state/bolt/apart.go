package bolt

import (
	"errors"
	"hash/crc32"

	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/tine/tine/state"
)

// A leaf of bbolt has two to four values however large they are, and a change to one rewrites them all. A log of large
// rows would so be written several times over. It therefore keeps each large value apart, in a bucket of its own, which
// has its own pages. The row stays in its block, in the form of a deletion, so a value that is lost shows up as damage.
const leastApart = 8 << 10

// apartValue is the only key in such a bucket.
var apartValue = []byte{0}

// isLog reports whether the level is of a table whose rows are written once, and later deleted.
func (t *level) isLog() bool { return t.id.Kind == state.Events }

func (t *level) keepsApart(value []byte) bool { return len(value) >= leastApart && t.isLog() }

// apartBucket names the bucket for a row's value. The name sorts after lastBlock. It leaves out the shard, so that
// consecutive rows are listed in one page.
func apartBucket(key []byte) []byte { return append([]byte{2}, key[rowKeyPrefix:]...) }

// writeApart stores the large values among some changes, and deletes those that the changes replace.
func (t *level) writeApart(changes state.Rows) error {
	if !t.isLog() {
		return nil
	}
	return changes.Visit(func(key, value []byte) error {
		name := apartBucket(key)
		err := t.bucket.DeleteBucket(name)
		if err != nil && !errors.Is(err, bolterrors.ErrBucketNotFound) {
			return err
		}
		if !t.keepsApart(value) {
			return nil
		}
		b, err := t.bucket.CreateBucket(name)
		if err != nil {
			return err
		}
		stored := append(make([]byte, 0, len(value)+crc32.Size), value...)
		return b.Put(apartValue, appendChecksum(name, stored))
	})
}

// valueOf returns the value of a row in a block, wherever that is kept. It is valid within the transaction.
func (t *level) valueOf(key, inBlock []byte) ([]byte, error) {
	if inBlock != nil {
		return inBlock, nil
	}
	name := apartBucket(key)
	if b := t.bucket.Bucket(name); b != nil {
		if value, ok := verifyChecksum(name, b.Get(apartValue)); ok {
			return value, nil
		}
	}
	return nil, t.damaged()
}
