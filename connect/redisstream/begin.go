package redisstream

import "github.com/tine/tine/batch"

// begin finds where each of the reader's streams goes on.
func (r *reader[T]) begin(names []string) error {
	stored, err := decodePositions(r.Positions)
	if err != nil {
		return err
	}
	reached, _ := decodePositions(r.Reached) // Another kind of source owes this one nothing.
	for i, name := range names {
		if !r.Owns(i) {
			continue
		}
		s, err := r.resume(name, stored, reached)
		if err != nil {
			return err
		}
		r.streams = append(r.streams, s)
	}
	if r.Drain && len(stored) == 0 {
		return r.needOne(names)
	}
	return nil
}

func (r *reader[T]) resume(name string, stored, reached map[string]position) (*stream, error) {
	p, known := stored[name]
	v, err := look(r.ctx, r.client, name, p.ID, lastID, 1)
	if err != nil {
		return nil, err
	}
	s := &stream{name: name, position: p, moved: !known, unstored: !known, end: lastID, added: v.added}
	if r.Drain {
		s.end = v.last
		s.addedByEnd = v.added
	}
	was, recalled := reached[name]
	switch {
	case !known && recalled: // This is not the first start, although the store takes it for that.
		s.position = position{Count: was.Before, Before: was.Before, Gap: was.Gap}
	case !known:
		s.position = position{Count: v.removed(), Before: v.removed(), Gap: v.deleted}
	case !p.Sought && v.replaces(p):
		return nil, r.replaced(s, v)
	}
	if !v.exists {
		r.Logger.Warn("a stream does not exist", "stream", name, "server", r.client.String())
	}
	if recalled {
		return s, r.recall(s, was)
	}
	return s, nil
}

// needOne keeps a drain of a misspelt stream from passing for a success.
func (r *reader[T]) needOne(names []string) error {
	for _, name := range names {
		if v, err := look(r.ctx, r.client, name, id{}, lastID, 1); err != nil || v.exists {
			return err
		}
	}
	return batch.Errorf(batch.ErrInvalid, "%s has none of the streams %q, so there is nothing to drain: check the URL", r.client, names)
}
