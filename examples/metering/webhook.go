package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/tine/tine/trident"
)

// webhook returns the function that posts a notice to a URL. With no URL, notices are dropped.
func webhook(url string) func(context.Context, string, notice) error {
	return func(ctx context.Context, id string, n notice) error {
		if url == "" {
			return nil
		}
		body, _ := json.Marshal(map[string]string{"customer": n.Key, "month": n.Value.Month}) // Strings always encode.
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Idempotency-Key", id)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return trident.Transient(err)
		}
		_ = response.Body.Close() // Only the status counts.
		err = fmt.Errorf("the webhook has answered %s", response.Status)
		switch code := response.StatusCode; {
		case code >= 500 || code == http.StatusTooManyRequests:
			return trident.Transient(err)
		case code >= 300:
			return trident.BadRecord(err)
		}
		return nil
	}
}

// logLetter leaves the record out, since an erasure cannot reach the log.
func logLetter(_ context.Context, _ string, letter trident.DeadLetter) error {
	slog.Error("a record was set aside: see `tine letters list`", "step", letter.Step, "place", letter.Place, "cause", letter.Error)
	return nil
}
