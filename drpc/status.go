package drpc

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
)

// errorMapping says how a kind of error is sent over HTTP and gRPC.
type errorMapping struct {
	kind   error
	reason string
	http   int
	grpc   codes.Code
}

var (
	errMethod     = errors.New("wrong method")
	errSlowClient = errors.New("slow client")
)

// errorMappings is searched in order, so more specific kinds come first.
var errorMappings = []errorMapping{
	{errUnauthenticated, "unauthenticated", http.StatusUnauthorized, codes.Unauthenticated},
	{query.ErrDenied, "denied", http.StatusForbidden, codes.PermissionDenied},
	{query.ErrUnknown, "unknown", http.StatusNotFound, codes.NotFound},
	{errMethod, "method", http.StatusMethodNotAllowed, codes.Unimplemented},
	{batch.ErrTooLarge, "too_large", http.StatusRequestEntityTooLarge, codes.ResourceExhausted},
	{query.ErrArgument, "argument", http.StatusBadRequest, codes.InvalidArgument},
	{query.ErrBusy, "busy", http.StatusTooManyRequests, codes.ResourceExhausted},
	{query.ErrFull, "full", http.StatusTooManyRequests, codes.ResourceExhausted},
	{query.ErrConflict, "conflict", http.StatusUnprocessableEntity, codes.AlreadyExists},
	{query.ErrBehind, "behind", http.StatusConflict, codes.Aborted},
	{batch.ErrTransient, "unavailable", http.StatusServiceUnavailable, codes.Unavailable},
	{context.DeadlineExceeded, "deadline", http.StatusGatewayTimeout, codes.DeadlineExceeded},
	{context.Canceled, "cancelled", http.StatusServiceUnavailable, codes.Canceled},
	{errSlowClient, "slow_client", http.StatusRequestTimeout, codes.DeadlineExceeded},
}

func mappingOf(err error) errorMapping {
	if i := slices.IndexFunc(errorMappings, func(f errorMapping) bool { return errors.Is(err, f.kind) }); i >= 0 {
		return errorMappings[i]
	}
	return errorMapping{reason: "failed", http: http.StatusInternalServerError, grpc: codes.Internal}
}

// message returns an error's text, cut to fit a gRPC trailer. An error may quote a whole argument.
func message(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), 2000)], "\ufffd")
}

func toStatus(err error) error {
	if err == nil {
		return nil
	}
	f := mappingOf(err)
	info := &errdetails.ErrorInfo{Domain: "tine", Reason: strings.ToUpper(f.reason)}
	s, _ := status.New(f.grpc, message(err)).WithDetails(info) // It fails only for OK.
	return s.Err()
}

// fromStatus restores an error's kind from the reason that the server sent, or from the code if gRPC itself failed
// the call.
func fromStatus(err error) error {
	s := status.Convert(err)
	fits := func(f errorMapping) bool { return f.grpc == s.Code() }
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			fits = func(f errorMapping) bool { return strings.EqualFold(f.reason, info.GetReason()) }
		}
	}
	if i := slices.IndexFunc(errorMappings, fits); i >= 0 {
		return batch.Errorf(errorMappings[i].kind, "%s", s.Message())
	}
	return errors.New(s.Message())
}
