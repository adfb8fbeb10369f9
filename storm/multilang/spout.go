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
		sup, err := newSupervisor(c, task, nil, out, withDefault[T](streams))
		if err != nil {
			return nil, err
		}
		s := &spout[T]{supervisor: sup, out: out, ctx: ctx, replays: replays{keep: sup.Timeout}}
		s.ensureStarted()
		return s, nil
	}
}

// spout talks to its subprocess in lock-step: it sends a command, and reads any emits and then a sync. While there
// is no room for those emits, the command stays open across calls, and later commands wait in the queue.
type spout[T any] struct {
	*supervisor
	out     *storm.SpoutOutput[T, *Message]
	ctx     context.Context
	replays replays

	queue     []spoutCommand // The first has been sent if open is set.
	open      bool
	unhandled []message
	// active is true if there was an emit or an error since Next began. idle is true if the last "next" command
	// finished with neither.
	active, idle bool
}

type spoutCommand struct {
	command string
	id      string // As JSON.
}

const maxCommands = 1 << 20

func (s *spout[T]) Next(ctx context.Context) error {
	s.replays.send(s.out.Room, s.track)
	if s.ensureStarted() {
		s.queue = append(s.queue, spoutCommand{"activate", `""`})
	}
	s.idle, s.active = false, false
	if err := s.runCommands(ctx); err != nil || s.proc == nil || len(s.queue) > 0 || len(s.replays.due) >= maxDue {
		return err
	}
	err := s.enqueue(ctx, "next", `""`)
	s.idle = s.proc != nil && len(s.queue) == 0 && !s.active
	return err
}

// Waiting keeps a drain from ending until a live subprocess has shown that it has nothing to emit.
func (s *spout[T]) Waiting() bool { return !s.idle || len(s.replays.due) > 0 }

func (s *spout[T]) Activate(ctx context.Context, active bool) error {
	if active {
		return s.enqueue(ctx, "activate", `""`)
	}
	return s.enqueue(ctx, "deactivate", `""`)
}

func (s *spout[T]) Ack(ctx context.Context, m *Message) error {
	// To a later subprocess the id may mean another message.
	if m.from != s.proc || m.from == nil {
		return s.runCommands(ctx)
	}
	return s.enqueue(ctx, "ack", m.id)
}

func (s *spout[T]) Fail(ctx context.Context, m *Message) error {
	if m.from != s.proc || m.from == nil {
		s.replays.add(m)
		return s.runCommands(ctx)
	}
	s.replays.hold(m)
	return s.enqueue(ctx, "fail", m.id)
}

func (s *spout[T]) enqueue(ctx context.Context, command, id string) error {
	if s.proc == nil {
		return nil
	}
	s.queue = append(s.queue, spoutCommand{command, id})
	if len(s.queue) > maxCommands {
		s.handleFault(fmt.Errorf("has emitted over %d messages for one command, and sent no sync", maxCommands))
	}
	return s.runCommands(ctx)
}

// runCommands runs the queued commands until none is left, there is no room for a message, or the subprocess dies.
func (s *spout[T]) runCommands(ctx context.Context) error {
	for waited := 0; len(s.queue) > 0; {
		if !s.open {
			s.proc.send(work, []byte(`{"command":"`+s.queue[0].command+`","id":`+s.queue[0].id+"}"+end))
			s.open = true
			waited = 0
		}
		if len(s.unhandled) > 0 {
			m := &s.unhandled[0]
			if m.Command == "emit" {
				waited = 0
				if m.hasID() && s.out.Room() == 0 && s.ctx.Err() == nil {
					return nil
				}
			}
			s.unhandled = s.unhandled[1:]
			if fault := s.handle(m); fault != nil {
				s.handleFault(fault)
			}
			continue
		}
		var open bool
		select {
		case s.unhandled, open = <-s.proc.inbox:
			if !open {
				s.handleFault(s.proc.readErr)
			}
		case <-s.beats.C:
			waited++
			if waited > s.timeoutBeats {
				s.handleFault(s.timeoutError("sent no sync for the command " + s.queue[0].command))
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
		if s.queue[0].command == "ack" || s.queue[0].command == "next" && !s.active {
			s.failures = 0
		}
		s.queue = s.queue[1:]
		s.open = false
	case "error":
		s.active = true // A library that is about to exit sends this and a sync.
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
	s.active = true
	switch {
	case s.ctx.Err() != nil: // The task is ending, and is only failing its pending messages.
	case m.hasID():
		tracked := &Message{from: s.proc, id: string(m.ID), emit: emit}
		s.replays.release(tracked.id)
		s.track(tracked)
	default:
		emit()
	}
	return s.proc.answer(m, s.out.Receivers())
}

func (s *spout[T]) track(m *Message) { m.emit(s.out.Track(m)) }

func (s *spout[T]) handleFault(fault error) {
	_ = s.kill(fault) // The error is logged. Pending messages stay in flight.
	s.queue = nil
	s.open = false
	s.unhandled = nil
	s.idle = false
	s.replays.takeOver()
}
