package multilang

import (
	"context"
	"errors"
	"fmt"

	"github.com/tine/tine/storm"
)

// Spout returns a spout for [storm.AddSpout] that is a subprocess, and emits T to its default stream.
//
// If the subprocess exits, hangs or breaks the protocol, another is started, and a drain
// waits for that. The new one is not told of the old one's messages: the task itself
// sends those again that fail, until they are acked.
func Spout[T any](c Command, streams ...Stream) storm.OpenSpout[T, *Message] {
	return func(ctx context.Context, task storm.Task, out *storm.SpoutOutput[T, *Message]) (storm.Spout[*Message], error) {
		k, err := newKeeper(c, task, nil, out, withDefault[T](streams))
		if err != nil {
			return nil, err
		}
		s := &spout[T]{keeper: k, out: out, life: ctx, replays: replays{keep: k.Timeout}}
		s.revive()
		return s, nil
	}
}

// spout goes in lock-step: a command, any emits, a sync. A command stays open across
// calls while there is no room for what it emits, and those after it wait.
type spout[T any] struct {
	*keeper
	out     *storm.SpoutOutput[T, *Message]
	life    context.Context
	replays replays

	queue []order // The first has been sent if open is set.
	open  bool
	run   []message
	// eventful says that there was an emit or an error since Next began, and dry that there was none.
	eventful, dry bool
}

type order struct {
	command string
	id      string // As JSON.
}

const mostOrders = 1 << 20

func (s *spout[T]) Next(ctx context.Context) error {
	s.replays.send(s.out.Room, s.track)
	if s.revive() {
		s.queue = append(s.queue, order{"activate", `""`})
	}
	s.dry, s.eventful = false, false
	if err := s.converse(ctx); err != nil || s.p == nil || len(s.queue) > 0 || len(s.replays.due) >= mostDue {
		return err
	}
	err := s.order(ctx, "next", `""`)
	s.dry = s.p != nil && len(s.queue) == 0 && !s.eventful
	return err
}

// Waiting holds a drain until a live subprocess has said that it has nothing.
func (s *spout[T]) Waiting() bool { return !s.dry || len(s.replays.due) > 0 }

func (s *spout[T]) Activate(ctx context.Context, active bool) error {
	if active {
		return s.order(ctx, "activate", `""`)
	}
	return s.order(ctx, "deactivate", `""`)
}

func (s *spout[T]) Ack(ctx context.Context, m *Message) error {
	// To a later subprocess the id may mean another message.
	if m.from != s.p || m.from == nil {
		return s.converse(ctx)
	}
	return s.order(ctx, "ack", m.id)
}

func (s *spout[T]) Fail(ctx context.Context, m *Message) error {
	if m.from != s.p || m.from == nil {
		s.replays.add(m)
		return s.converse(ctx)
	}
	s.replays.hold(m)
	return s.order(ctx, "fail", m.id)
}

func (s *spout[T]) order(ctx context.Context, command, id string) error {
	if s.p == nil {
		return nil
	}
	s.queue = append(s.queue, order{command, id})
	if len(s.queue) > mostOrders {
		s.die(fmt.Errorf("has emitted over %d messages for one command, and sent no sync", mostOrders))
	}
	return s.converse(ctx)
}

// converse goes on until no command is left, there is no room for a message, or the subprocess has died.
func (s *spout[T]) converse(ctx context.Context) error {
	for waited := 0; len(s.queue) > 0; {
		if !s.open {
			s.p.send(work, []byte(`{"command":"`+s.queue[0].command+`","id":`+s.queue[0].id+"}"+end))
			s.open = true
			waited = 0
		}
		if len(s.run) > 0 {
			m := &s.run[0]
			if m.Command == "emit" {
				waited = 0
				if m.hasID() && s.out.Room() == 0 && s.life.Err() == nil {
					return nil
				}
			}
			s.run = s.run[1:]
			if fault := s.handle(m); fault != nil {
				s.die(fault)
			}
			continue
		}
		var open bool
		select {
		case s.run, open = <-s.p.inbox:
			if !open {
				s.die(s.p.readErr)
			}
		case <-s.beats.C:
			waited++
			if waited > s.patience {
				s.die(s.hung("sent no sync for the command " + s.queue[0].command))
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *spout[T]) handle(m *message) error {
	switch m.Command {
	case "emit":
		return s.emit(m)
	case "sync":
		if s.queue[0].command == "ack" || s.queue[0].command == "next" && !s.eventful {
			s.deaths = 0
		}
		s.queue = s.queue[1:]
		s.open = false
	case "error":
		s.eventful = true // A library that is about to exit sends this and a sync.
	case "pid", "log", "metrics":
	default:
		return errors.New("sent the command " + excerpt([]byte(m.Command)) + ", which a spout does not have")
	}
	return nil
}

func (s *spout[T]) emit(m *message) error {
	emit, fault := s.outlets.check(m)
	if fault != nil {
		return fault
	}
	s.eventful = true
	switch {
	case s.life.Err() != nil: // It is being told of the messages that its task leaves pending.
	case m.hasID():
		tracked := &Message{from: s.p, id: string(m.ID), emit: emit}
		s.replays.release(tracked.id)
		s.track(tracked)
	default:
		emit()
	}
	return s.p.answer(m, s.out.Receivers())
}

func (s *spout[T]) track(m *Message) { m.emit(s.out.Track(m)) }

func (s *spout[T]) die(fault error) {
	_ = s.bury(fault) // It is logged. The messages that are pending go on.
	s.queue = nil
	s.open = false
	s.run = nil
	s.dry = false
	s.replays.inherit()
}
