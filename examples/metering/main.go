// Metering is an ordinary net/http service with a topology inside, and no broker. It
// sums each customer's usage by month in UTC, exactly once.
//
//	go run ./examples/metering
//	curl localhost:8080/customers/ada/usage -H 'Idempotency-Key: 1' -d '{"units":5,"time":"2026-01-31T08:00:00Z"}'
//	curl 'localhost:8080/customers/ada/usage/2026-01?after=RECEIPT'
//	curl -X DELETE localhost:8080/customers/ada
//
// It does not check who calls, so it listens on loopback.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

func main() {
	path := flag.String("state", ".tine/metering.db", "the state file")
	address := flag.String("http", "127.0.0.1:8080", "the address to listen on")
	flag.Parse()
	if err := run(*path, *address); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(path, address string) (err error) {
	store, err := bolt.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	s := service{meter: newMeter()}
	if s.running, err = trident.Start(context.Background(), s.topology, store); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.running.Close()) }()

	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	slog.Info("listening", "http", listener.Addr())
	server := &http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second}
	ended, end := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer end()
	go func() { _ = server.Serve(listener); end() }()
	go func() {
		_ = s.running.Wait() // Close returns the error.
		end()
	}()
	<-ended.Done()
	return server.Shutdown(context.Background())
}

func logLetter(_ context.Context, _ string, letter trident.DeadLetter) error {
	slog.Error("an event was set aside", "place", letter.Place, "cause", letter.Error)
	return nil
}
