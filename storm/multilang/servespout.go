package multilang

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tine/tine/storm"
)

// ServeSpout is [ServeBolt] for a spout, as the subprocess of a ShellSpout. A call of
// [storm.Output.Do] waits for the host's next command.
func ServeSpout[T, ID any](open storm.OpenSpout[T, ID], streams ...Stream) error {
	return serve(func(c *child) (err error) {
		s := &childSpout[ID]{child: c, messages: map[uint64]*childMessage[ID]{}, tuples: map[int64][]uint64{}}
		c.link = s.identify
		out := storm.NewSpoutOutput[T](s, s.track, s.room)
		if err := c.connect(out, withDefault[T](streams)); err != nil {
			return err
		}
		s.spout, err = open(c.ctx, c.task, out)
		return run(c, s.spout, err, s.work)
	})
}

// childSpout bridges two models. To Storm each tuple is a message of its own. Here a
// message has any number of tuples, and a tuple may belong to several.
type childSpout[ID any] struct {
	*child
	spout    storm.Spout[ID]
	messages map[uint64]*childMessage[ID]
	tuples   map[int64][]uint64 // The messages of each, by the id that the host knows.
	begun    []uint64           // The messages begun during the current command.
	serial   uint64
}

type childMessage[ID any] struct {
	id ID
	// open counts its pending tuples, and one more until the command that began it is over.
	open int
}

// maxBegun limits the messages begun for one command. Allowing several saves round trips, and the limit keeps acks
// from waiting long.
const maxBegun = 64

func (s *childSpout[ID]) room() int {
	room := maxBegun - len(s.begun)
	if limit := int(s.handshake.Conf.MaxPending); limit > 0 {
		room = min(room, limit-len(s.messages))
	}
	return max(0, room)
}

func (s *childSpout[ID]) track(id ID) storm.Anchor {
	s.serial++
	s.messages[s.serial] = &childMessage[ID]{id, 1}
	s.begun = append(s.begun, s.serial)
	return storm.HostAnchor(s.serial)
}

func (s *childSpout[ID]) identify(emit []byte, ids []uint64) []byte {
	if len(ids) == 0 {
		return emit
	}
	for _, id := range ids {
		if m := s.messages[id]; m != nil {
			m.open++
		}
	}
	s.serial++
	s.tuples[int64(s.serial)] = slices.Clone(ids)
	return appendSerial(append(emit, `,"id":`...), int64(s.serial))
}

func (s *childSpout[ID]) work() {
	defer s.abandon()
	for s.ctx.Err() == nil {
		m, ok := s.next(nil)
		if !ok {
			return
		}
		s.runCalls()
		s.handle(&m)
		for i := 0; i < len(s.begun); i++ { // An Ack may begin more.
			s.settle(s.begun[i], true)
		}
		s.begun = s.begun[:0]
		if s.ctx.Err() == nil {
			s.wire.send([]byte(syncMessage))
			s.wire.flush()
		}
	}
}

func (s *childSpout[ID]) handle(m *message) {
	if s.ctx.Err() != nil {
		return
	}
	switch m.Command {
	case "next":
		if s.room() > 0 {
			s.check(s.spout.Next(s.ctx))
		}
	case "ack", "fail":
		tuple := serial(m.ID)
		for _, id := range s.tuples[tuple] {
			s.settle(id, m.Command == "ack")
		}
		delete(s.tuples, tuple)
	case "activate", "deactivate":
		if a, ok := s.spout.(storm.Activator); ok {
			s.check(a.Activate(s.ctx, m.Command == "activate"))
		}
	default:
		s.check(fmt.Errorf("the host sent the command %s, which a spout does not have", excerpt([]byte(m.Command))))
	}
}

// settle takes the outcome of one tuple of a message.
func (s *childSpout[ID]) settle(id uint64, acked bool) {
	m := s.messages[id]
	if m == nil || s.ctx.Err() != nil {
		return
	}
	m.open--
	if !acked {
		delete(s.messages, id)
		s.check(s.spout.Fail(s.ctx, m.id))
	} else if m.open == 0 {
		delete(s.messages, id)
		s.check(s.spout.Ack(s.ctx, m.id))
	}
}

// abandon fails the messages that are pending, as a topology does.
func (s *childSpout[ID]) abandon() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), stopGrace)
	defer cancel()
	for _, id := range slices.Sorted(maps.Keys(s.messages)) {
		if s.spout.Fail(ctx, s.messages[id].id) != nil {
			return
		}
	}
}

// Ack implements [storm.Host]. A spout has no input to ack.
func (s *childSpout[ID]) Ack(storm.Anchor) {}

// Fail implements [storm.Host].
func (s *childSpout[ID]) Fail(a storm.Anchor, cause error) {
	if cause != nil {
		s.report(cause)
	}
	s.Do(func() error {
		s.settle(a.HostID(), false)
		return nil
	})
}
