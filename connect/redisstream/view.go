package redisstream

import (
	"context"
	_ "embed"
	"errors"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redisconn"
)

//go:embed look.lua
var lookSource string

var lookScript = goredis.NewScript(lookSource)

// view is a stream's counters and a page of its entries, as of one moment.
type view struct {
	exists bool
	// added counts the entries that the stream ever had, and length those that it has.
	added, length int64
	// last is the highest ID ever added, and deleted the highest that XDEL has taken.
	first, last, deleted id

	// at is the entry at the cursor, if there is one, and page has those after it.
	at   *Entry
	page []Entry
	// reached is the ID at the end of the page, and final says that the range has no more.
	reached id
	final   bool
}

// readView returns up to n entries after a cursor, and none after end.
func readView(ctx context.Context, client *redisconn.Client, name string, cursor, end id, n int) (v view, err error) {
	err = client.On(ctx, name, func(server *goredis.Client) error {
		reply, err := fetch(ctx, server, name, cursor.String(), end.String(), n+1)
		switch {
		case errors.Is(err, goredis.Nil):
			return v.setPage(nil, cursor, n)
		case goredis.HasErrorPrefix(err, "WRONGTYPE"):
			return notAStream(client, name)
		case goredis.HasErrorPrefix(err, "Error compiling script"): // An older Redis rejects the script's first line.
			return batch.Errorf(batch.ErrInvalid, "%s is too old: Tine needs Redis 7.0 or later", client)
		case err != nil:
			return err
		}
		return errors.Join(v.setCounters(reply), v.setPage(parseEntries(name, reply[5]), cursor, n))
	})
	return v, err
}

// fetch returns a reply in the form of look.lua's. Passing entries through Lua is slow, so it reads them with
// XRANGE in a transaction. Redis 7.0 refuses every transaction when it is out of memory, which is when reading
// matters most, so then the script reads them too.
func fetch(ctx context.Context, server *goredis.Client, name, from, to string, n int) ([]any, error) {
	tx := server.TxPipeline()
	counters := lookScript.Eval(ctx, tx, []string{name}, from, to, 0)
	entries := tx.Do(ctx, "XRANGE", name, from, to, "COUNT", n) // XRangeN would lose the order of fields.
	_, err := tx.Exec(ctx)
	switch {
	case goredis.HasErrorPrefix(err, "OOM"), goredis.HasErrorPrefix(err, "EXECABORT"):
		return lookScript.Run(ctx, server, []string{name}, from, to, n).Slice()
	case err != nil:
		return nil, err
	}
	reply, err := counters.Slice()
	return append(reply[:5], entries.Val()), err
}

func notAStream(client *redisconn.Client, name string) error {
	return batch.Errorf(batch.ErrInvalid, "the key %q in %s is not a stream: check the URL", name, client)
}

func (v *view) setCounters(reply []any) error {
	v.exists = true
	v.added = reply[0].(int64)
	v.length = reply[1].(int64)
	return errors.Join(
		v.first.UnmarshalText([]byte(reply[2].(string))),
		v.last.UnmarshalText([]byte(reply[3].(string))),
		v.deleted.UnmarshalText([]byte(reply[4].(string))),
	)
}

func (v *view) setPage(entries []Entry, cursor id, n int) error {
	v.reached = cursor
	v.final = len(entries) <= n
	if len(entries) > 0 && entries[0].ID == cursor.String() {
		v.at = &entries[0]
		entries = entries[1:]
	}
	v.page = entries[:min(n, len(entries))]
	if len(v.page) == 0 {
		return nil
	}
	err := v.reached.UnmarshalText([]byte(v.page[len(v.page)-1].ID))
	v.final = v.final || v.reached == v.last
	return err
}

// parseEntries takes the reply to XRANGE, whose shape is the same in both protocols.
func parseEntries(stream string, reply any) []Entry {
	items := reply.([]any)
	entries := make([]Entry, len(items))
	for i, item := range items {
		pair := item.([]any)
		flat := pair[1].([]any)
		fields := make([]Field, len(flat)/2)
		for j := range fields {
			fields[j] = Field{flat[2*j].(string), flat[2*j+1].(string)}
		}
		entries[i] = Entry{Stream: stream, ID: pair[0].(string), Fields: fields}
	}
	return entries
}

func (v view) removed() int64 { return v.added - v.length }

// allAfter reports whether the stream has nothing left at or before an ID.
func (v view) allAfter(cursor id) bool { return v.length == 0 || v.first.after(cursor) }

// complete reports whether the page has all that the stream has after the cursor.
func (v view) complete(end id) bool { return v.final && !v.last.after(end) }

// isOtherStream reports whether this cannot be the stream in which p was reached. A stream has no identity, so the
// evidence is a counter that has decreased, or a last entry read that differs.
func (v view) isOtherStream(p position) bool {
	switch {
	case v.added < p.Count, v.allAfter(p.ID) && v.removed() < p.Count:
		return true
	case p.Sum == "":
		return false
	case v.at != nil:
		return v.at.sum() != p.Sum
	}
	return p.ID.after(v.last) || v.hasHoleAt(p) && v.removed() <= p.Before
}

// hasHoleAt reports whether the last entry read is missing, though older ones remain and no XDEL has reached its
// ID. A trim with ACKED can cause that, since it skips entries that a consumer group still needs. So can a
// replaced stream, and only a recount tells the two apart.
func (v view) hasHoleAt(p position) bool {
	return p.Sum != "" && v.at == nil && !v.allAfter(p.ID) && p.ID.after(v.deleted)
}

// hasLostEntries reports whether unread entries are gone. A plain trim removes the oldest entries first, so it
// shows in the count of removed entries. An XDEL shows in the highest deleted ID, unless a higher one was deleted
// before the first start. That case, and a trim with ACKED, show only when the counts do not add up at the end of
// the stream.
func (v view) hasLostEntries(s *stream) bool {
	counted := s.Count + int64(len(v.page))
	return v.removed() > s.Count ||
		v.deleted.after(s.ID) && v.deleted.after(s.Gap) ||
		v.complete(s.end) && counted != v.added ||
		v.final && counted < s.addedByEnd
}
