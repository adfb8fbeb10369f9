package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/query"
	"github.com/tine/tine/trident"
)

const monthLayout, longestName = "2006-01", 200

type service struct {
	meter
	running *trident.Handle
	quota   int64
}

func (s service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /customers/{customer}/usage", handler(s.record))
	mux.Handle("GET /customers/{customer}/usage/{month}", handler(s.total))
	mux.Handle("DELETE /customers/{customer}", handler(s.erase))
	return http.NewCrossOriginProtection().Handler(mux)
}

type reply struct {
	Receipt query.Receipt `json:"receipt,omitempty"`
	Units   *int64        `json:"units,omitempty"`
	Error   string        `json:"error,omitempty"`
}

var (
	errOverQuota = errors.New("that is over the month's quota")
	errNoAnswer  = errors.New("that usage has been erased or set aside")
)

// record answers once the topology has decided. A client that gets no answer sends it again, with the same key, and gets the first answer.
func (s service) record(ctx context.Context, customer string, r *http.Request) (reply, error) {
	usage := struct {
		Units int64     `json:"units"`
		Time  time.Time `json:"time"`
	}{Time: time.Now()}
	body := json.NewDecoder(r.Body)
	key := r.Header.Get("Idempotency-Key")
	body.DisallowUnknownFields()
	if body.Decode(&usage) != nil || body.Decode(&usage) != io.EOF || usage.Units <= 0 || key == "" || len(key) > longestName {
		return reply{}, batch.Errorf(query.ErrArgument,
			`send the header Idempotency-Key, and one {"units":N} with N above zero and perhaps an RFC 3339 "time"`)
	}
	// An id has at most 256 bytes.
	id := fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q", customer, key)))
	receipt, err := s.inbox.Append(ctx, s.running, id, event{
		Customer: customer,
		Month:    usage.Time.UTC().Format(monthLayout),
		Units:    usage.Units,
		Request:  key,
		Quota:    s.quota,
	})
	if err != nil {
		return reply{}, err
	}
	return reply{Receipt: receipt}, s.decision(ctx, receipt, customer, key)
}

// decision returns nil if a request has been admitted.
func (s service) decision(ctx context.Context, receipt query.Receipt, customer, key string) error {
	if err := s.running.AwaitReceipt(ctx, receipt); err != nil {
		return err
	}
	admitted, answered, err := s.admitted.Get(ctx, s.running, customer, key)
	switch {
	case err != nil:
		return err
	case !answered:
		return errNoAnswer
	case !admitted:
		return errOverQuota
	}
	return nil
}

// total includes the write of the receipt that is given as ?after=.
func (s service) total(ctx context.Context, customer string, r *http.Request) (reply, error) {
	if _, err := time.Parse(monthLayout, r.PathValue("month")); err != nil {
		return reply{}, batch.Errorf(query.ErrArgument, "write the month as YYYY-MM")
	}
	if receipt := query.Receipt(r.FormValue("after")); receipt != "" {
		if err := s.running.AwaitReceipt(ctx, receipt); err != nil {
			return reply{}, err
		}
	}
	months, _, err := s.usage.Get(ctx, s.running, customer)
	return reply{Units: new(months[r.PathValue("month")].Units)}, err
}

// erase answers once no read can see the customer.
func (s service) erase(ctx context.Context, customer string, _ *http.Request) (reply, error) {
	receipt, err := s.inbox.Append(ctx, s.running, rand.Text(), event{Customer: customer, Erase: true})
	if err != nil {
		return reply{}, err
	}
	if err := s.running.AwaitReceipt(ctx, receipt); err != nil {
		return reply{}, err
	}
	if _, err := trident.Erase(ctx, s.running, "hourly", customer); err != nil {
		return reply{}, err
	}
	_, err = s.running.Redrive(ctx, query.Redrive{Key: customer, Discard: true})
	return reply{Receipt: receipt}, err
}

type handler func(ctx context.Context, customer string, r *http.Request) (reply, error)

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
	defer cancel()
	r.Body = http.MaxBytesReader(w, r.Body, 4<<10)
	answer := reply{}
	err := batch.Errorf(query.ErrArgument, "a customer's name has at most %d bytes", longestName)
	if customer := r.PathValue("customer"); len(customer) <= longestName {
		answer, err = h(ctx, customer, r)
	}
	w.Header().Set("Content-Type", "application/json")
	switch {
	case errors.Is(err, query.ErrArgument):
		w.WriteHeader(http.StatusBadRequest)
		answer = reply{Error: err.Error()}
	case errors.Is(err, errOverQuota):
		w.WriteHeader(http.StatusTooManyRequests)
		answer = reply{Error: err.Error()}
	case errors.Is(err, errNoAnswer):
		w.WriteHeader(http.StatusGone)
		answer = reply{Error: err.Error()}
	case err != nil:
		slog.Warn("a request failed", "cause", err)
		w.WriteHeader(http.StatusServiceUnavailable)
		answer = reply{Error: "try again later"}
	}
	_ = json.NewEncoder(w).Encode(answer) // The client may be gone.
}
