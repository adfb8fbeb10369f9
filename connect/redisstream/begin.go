package redisstream

import "github.com/tine/tine/batch"

// initStreams works out where to resume each stream that this reader owns.
func (r *reader[T]) initStreams(names []string) error {
	stored, err := decodePositions(r.Positions)
	if err != nil {
		return err
	}
	reached, _ := decodePositions(r.Reached) // Positions of another kind of source are ignored.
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
		return r.requireAnyStream(names)
	}
	return nil
}

func (r *reader[T]) resume(name string, stored, reached map[string]position) (*stream, error) {
	p, known := stored[name]
	v, err := readView(r.ctx, r.client, name, p.ID, lastID, 1)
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
	case !known && recalled: // The store has lost the position, so this is not really the first start.
		s.position = position{Count: was.Before, Before: was.Before, Gap: was.Gap}
	case !known:
		s.position = position{Count: v.removed(), Before: v.removed(), Gap: v.deleted}
	case !p.Sought && v.isOtherStream(p):
		return nil, r.replacedError(s, v)
	}
	if !v.exists {
		r.Logger.Warn("a stream does not exist", "stream", name, "server", r.client.String())
	}
	if recalled {
		return s, r.checkReached(s, was)
	}
	return s, nil
}

// requireAnyStream fails if none of the streams exists, so that draining a misspelt stream does not look like a
// success.
func (r *reader[T]) requireAnyStream(names []string) error {
	for _, name := range names {
		if v, err := readView(r.ctx, r.client, name, id{}, lastID, 1); err != nil || v.exists {
			return err
		}
	}
	return batch.Errorf(batch.ErrInvalid, "%s has none of the streams %q, so there is nothing to drain: check the URL", r.client, names)
}
