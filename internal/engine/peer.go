package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/storm"
)

// protocol numbers the messages between workers. A standby of another release of Tine
// must understand them, so raise it at any change but a new field.
const protocol = 1

// errand is what a link is opened for.
type errand string

const (
	toLook    errand = "look"
	toVet     errand = "vet"
	toEnlist  errand = "enlist"
	toCarry   errand = "carry"
	toRead    errand = "read"
	toPage    errand = "page"
	toScan    errand = "scan"
	toWatch   errand = "watch"
	toCommand errand = "command"
	toRecount errand = "recount"
	toAppend  errand = "append"
	toAwait   errand = "await"
	toDismiss errand = "dismiss"
)

// greeting is the first message of a link. Only those who can read the store know an
// epoch's token, so a caller that is merely admitted to the port can change nothing.
type greeting struct {
	Protocol int
	To       string
	Errand   errand
	Epoch    batch.Epoch
	Request  cbor.RawMessage
}

// reply is each message that comes back.
type reply[T any] struct {
	Value T
	Err   *sentError
}

// Strings may be any bytes, and the other end is trusted with sizes.
var decoder = sync.OnceValue(func() cbor.DecMode {
	mode, err := cbor.DecOptions{MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
	if err != nil {
		panic(err)
	}
	return mode
})

var encoder = sync.OnceValue(func() cbor.EncMode {
	mode, err := cbor.EncOptions{Time: cbor.TimeUnixMicro}.EncMode()
	if err != nil {
		panic(err)
	}
	return mode
})

func encode[T any](value T) []byte {
	data, err := encoder().Marshal(value)
	if err != nil {
		panic(err) // These are our own plain types.
	}
	return data
}

func decode[T any](data []byte, err error) (value T, _ error) {
	if err != nil {
		return value, err
	}
	err = decoder().Unmarshal(data, &value)
	return value, err
}

func answer[T any](link storm.Link, value T, err error) error {
	return link.Send(encode(reply[T]{value, sendable(err)}))
}

// errUnreached is a worker that did not answer, or not as itself.
var errUnreached = batch.Mark(batch.ErrTransient, errors.New("out of reach"))

func unreached(w cluster.Worker, err error) error {
	return batch.Errorf(errUnreached, "%s is out of reach: %v", w, err)
}

// peer is a link that this worker has opened.
type peer struct {
	storm.Link
	worker cluster.Worker
}

func dial[R any](ctx context.Context, e *Engine, w cluster.Worker, why errand, epoch batch.Epoch, request R) (peer, error) {
	link, err := e.cfg.Cluster.Network.Dial(ctx, w.Address)
	if err != nil {
		return peer{}, cmp.Or(context.Cause(ctx), unreached(w, err))
	}
	_ = link.Send(encode(greeting{protocol, w.ID, why, epoch, encode(request)})) // The first Recv says why not.
	return peer{link, w}, nil
}

func receive[T any](ctx context.Context, p peer) (T, error) {
	r, err := decode[reply[T]](p.Recv())
	if err != nil {
		return r.Value, cmp.Or(context.Cause(ctx), unreached(p.worker, err))
	}
	return r.Value, r.Err.received()
}

// ask is for an errand with one reply.
func ask[T, R any](ctx context.Context, e *Engine, w cluster.Worker, why errand, epoch batch.Epoch, request R) (none T, _ error) {
	p, err := dial(ctx, e, w, why, epoch, request)
	if err != nil {
		return none, err
	}
	defer p.Close()
	return receive[T](ctx, p)
}

// serve does the errand of a link that another worker has opened.
func (e *Engine) serve(ctx context.Context, link storm.Link) {
	g, err := decode[greeting](link.Recv())
	switch {
	case err != nil:
	case g.Protocol != protocol:
		err = fmt.Errorf("%s speaks protocol %d, and not %d: stop the workers of the one release of Tine, and start those of the other", e.self, protocol, g.Protocol)
	case g.To != e.self.ID:
		err = batch.Errorf(errUnreached, "worker %s is out of reach: its address leads to worker %s, so it has restarted, or --advertise is wrong", g.To, e.self.ID)
	default:
		err = e.runErrand(ctx, link, g)
	}
	if err != nil {
		_ = answer(link, cbor.RawMessage(nil), err) // The link may be what has failed.
	}
}

func (e *Engine) runErrand(ctx context.Context, link storm.Link, g greeting) error {
	switch g.Errand {
	case toLook:
		return respond(ctx, link, g, func(ctx context.Context, _ batch.Epoch, asker cluster.Worker) (outlook, error) {
			return e.look(ctx, asker), nil
		})
	case toVet:
		return respond(ctx, link, g, e.beVetted)
	case toEnlist:
		return stream(ctx, link, g, e.beEnlisted)
	case toCarry:
		return stream(ctx, link, g, e.carry)
	case toRead:
		return respond(ctx, link, g, e.readForPeer)
	case toPage:
		return respond(ctx, link, g, e.pageForPeer)
	case toScan:
		return stream(ctx, link, g, e.scanForPeer)
	case toWatch:
		return stream(ctx, link, g, e.watchForPeer)
	case toCommand:
		return respond(ctx, link, g, forwarded(e, func(c Command) bool { return c.Verb == Status }, (*leader).command))
	case toRecount:
		return respond(ctx, link, g, forwarded(e, func(struct{}) bool { return true }, (*leader).history))
	case toAppend:
		return respond(ctx, link, g, forwarded(e, nil, (*leader).append))
	case toAwait:
		return respond(ctx, link, g, forwarded(e, nil, (*leader).awaitEvent))
	case toDismiss:
		return respond(ctx, link, g, e.beDismissed)
	}
	return fmt.Errorf("%s does not know the errand %.40q", e.self, g.Errand)
}

func stream[R any](ctx context.Context, link storm.Link, g greeting, run func(context.Context, storm.Link, batch.Epoch, R) error) error {
	request, err := decode[R](g.Request, nil)
	if err != nil {
		return err
	}
	return run(ctx, link, g.Epoch, request)
}

func respond[R, T any](ctx context.Context, link storm.Link, g greeting, run func(context.Context, batch.Epoch, R) (T, error)) error {
	return stream(ctx, link, g, func(ctx context.Context, link storm.Link, epoch batch.Epoch, request R) error {
		value, err := run(ctx, epoch, request)
		return answer(link, value, err)
	})
}

// sentError is an error's text, and which of the kinds it has.
type sentError struct {
	Text  string
	Kinds []int
}

// Add new kinds at the end.
var kinds = []error{
	batch.ErrTransient, batch.ErrBadRecord, batch.ErrTooLarge, batch.ErrInvalid, batch.ErrFenced, batch.ErrCorrupt, batch.ErrMismatch, batch.ErrLostInput,
	state.ErrOvertaken, state.ErrDiverged, query.ErrArgument, query.ErrBehind, errUnreached, ErrStopped, query.ErrFull,
	operator.ErrUnattributed, operator.ErrOverBudget, query.ErrConflict,
}

func sendable(err error) *sentError {
	if err == nil {
		return nil
	}
	sent := &sentError{Text: err.Error()}
	for i, kind := range kinds {
		if errors.Is(err, kind) {
			sent.Kinds = append(sent.Kinds, i)
		}
	}
	return sent
}

func (s *sentError) received() error {
	if s == nil {
		return nil
	}
	err := errors.New(s.Text)
	for _, i := range s.Kinds {
		if i >= 0 && i < len(kinds) {
			err = batch.Mark(kinds[i], err)
		}
	}
	return err
}
