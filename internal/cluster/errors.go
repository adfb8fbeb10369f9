package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster/clusterpb"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// ErrUnreached is a worker that did not answer, or not as itself.
var ErrUnreached = batch.Mark(batch.ErrTransient, errors.New("out of reach"))

// ErrStopped ends a wait for something that a worker which has ended will never do.
var ErrStopped = batch.Errorf(batch.ErrTransient, "the topology has stopped")

// Unreached returns an [ErrUnreached] that names a worker and the cause.
func Unreached(m Member, cause error) error {
	if errors.Is(cause, ErrUnreached) {
		return cause
	}
	if errors.Is(cause, io.EOF) {
		return batch.Errorf(ErrUnreached, "%s is out of reach: it has ended the call", m)
	}
	return batch.Errorf(ErrUnreached, "%s is out of reach: %v", m, cause)
}

// kinds lists the kinds that an error keeps on its way to another worker. They are sent by index, so add new ones
// at the end.
var kinds = []error{
	batch.ErrTransient, batch.ErrBadRecord, batch.ErrTooLarge, batch.ErrInvalid,
	batch.ErrFenced, batch.ErrCorrupt, batch.ErrMismatch, batch.ErrLostInput,
	state.ErrOvertaken, state.ErrDiverged,
	query.ErrArgument, query.ErrBehind, query.ErrFull, query.ErrConflict,
	ErrUnreached, ErrStopped,
	operator.ErrUnattributed, operator.ErrOverBudget,
}

// ErrorToProto returns an error's text and kinds, or nil for nil.
func ErrorToProto(err error) *clusterpb.Error {
	if err == nil {
		return nil
	}
	sent := &clusterpb.Error{Text: []byte(err.Error())}
	for i, kind := range kinds {
		if errors.Is(err, kind) {
			sent.Kinds = append(sent.Kinds, uint32(i))
		}
	}
	return sent
}

// ErrorFromProto is the inverse of [ErrorToProto].
func ErrorFromProto(sent *clusterpb.Error) error {
	if sent == nil {
		return nil
	}
	err := errors.New(string(sent.GetText()))
	for _, i := range sent.GetKinds() {
		if int(i) < len(kinds) {
			err = batch.Mark(kinds[i], err)
		}
	}
	return err
}

// mostStatusText keeps a status within the limit that gRPC sets on headers.
const mostStatusText = 4 << 10

// toStatus turns a handler's error into a gRPC status, with its text and kinds in the details.
func toStatus(err error) error {
	if err == nil {
		return nil
	}
	sent := ErrorToProto(err)
	sent.Text = sent.Text[:min(len(sent.Text), mostStatusText)]
	s, _ := status.New(codes.Aborted, "see the details").WithDetails(sent) // It fails only for codes.OK.
	return s.Err()
}

// fromStatus returns the error that a worker has answered with, or else says that it did not answer.
func fromStatus(ctx context.Context, m Member, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	s := status.Convert(err)
	for _, detail := range s.Details() {
		if sent, ok := detail.(*clusterpb.Error); ok {
			return ErrorFromProto(sent)
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.Code() == codes.Unimplemented:
		return fmt.Errorf("%s runs a release of Tine that cannot work with this one: "+
			"stop the workers of the one release, and start those of the other", m)
	}
	return Unreached(m, errors.New(s.Message()))
}
