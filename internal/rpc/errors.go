package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// kinds lists the kinds that an error keeps on its way to another worker. They are sent by index, so add new ones
// at the end.
var kinds = []error{
	batch.ErrTransient, batch.ErrBadRecord, batch.ErrTooLarge, batch.ErrInvalid,
	batch.ErrFenced, batch.ErrCorrupt, batch.ErrMismatch, batch.ErrLostInput,
	state.ErrOvertaken, state.ErrDiverged,
	query.ErrArgument, query.ErrBehind, query.ErrFull, query.ErrConflict,
	cluster.ErrUnreached, cluster.ErrStopped,
	operator.ErrUnattributed, operator.ErrOverBudget,
	state.ErrTakenOver, state.ErrFull,
	cluster.ErrGone,
}

// errorToProto returns an error's text and kinds, or nil for nil.
func errorToProto(err error) *clusterpb.Error {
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

// errorFromProto is the inverse of [errorToProto].
func errorFromProto(sent *clusterpb.Error) error {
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

// mostErrorText keeps an error within the limits that gRPC sets on headers and on messages.
const mostErrorText = 4 << 10

// shortErrorToProto cuts the text off, since an error may quote a record of any size.
func shortErrorToProto(err error) *clusterpb.Error {
	sent := errorToProto(err)
	if sent != nil {
		sent.Text = sent.Text[:min(len(sent.Text), mostErrorText)]
	}
	return sent
}

// toStatus turns a handler's error into a gRPC status, with its text and kinds in the details.
func toStatus(err error) error {
	if err == nil {
		return nil
	}
	s, _ := status.New(codes.Aborted, "see the details").WithDetails(shortErrorToProto(err)) // It fails only for codes.OK.
	return s.Err()
}

// fromStatus returns the error that a worker has answered with, or else says that it did not answer.
func fromStatus(ctx context.Context, m cluster.Member, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	s := status.Convert(err)
	for _, detail := range s.Details() {
		if sent, ok := detail.(*clusterpb.Error); ok {
			return errorFromProto(sent)
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, cluster.ErrGone):
		return batch.Mark(cluster.ErrGone, cluster.Unreached(m, err))
	case s.Code() == codes.Unimplemented:
		return fmt.Errorf("%s runs a release of Tine that cannot work with this one: "+
			"stop the workers of the one release, and start those of the other", m)
	}
	return cluster.Unreached(m, errors.New(s.Message()))
}
