// Metering is an ordinary net/http service with a topology inside, and no broker. It
// sums each customer's usage by month in UTC, exactly once, and enforces a hard quota.
// docs/metering.md goes through it.
//
//	go run ./examples/metering -quota 100
//	curl localhost:8080/customers/ada/usage -H 'Idempotency-Key: 1' -d '{"units":5,"time":"2026-01-31T08:00:00Z"}'
//	curl 'localhost:8080/customers/ada/usage/2026-01'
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

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/trident"
)

type config struct {
	path, address, admin, webhook string
	quota                         int64
}

func main() {
	var c config
	flag.StringVar(&c.path, "state", ".tine/metering.db", "the state file")
	flag.StringVar(&c.address, "http", "127.0.0.1:8080", "the address to listen on")
	flag.StringVar(&c.admin, "grpc", "", "an address for the tine command, such as "+drpc.DefaultGRPC)
	flag.Int64Var(&c.quota, "quota", 0, "the most units of a customer in a month, or 0 for no limit")
	flag.StringVar(&c.webhook, "notify", "", "a URL to post to when a customer runs into the quota")
	flag.Parse()
	if err := run(c); err != nil {
		slog.Error(err.Error())
		os.Exit(1)
	}
}

func run(c config) (err error) {
	ports, err := drpc.Listen("", c.admin, drpc.Access{})
	if err != nil {
		return err
	}
	defer ports.Close()
	ports.Open(slog.Default())

	store, err := bolt.Open(c.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	s := service{meter: newMeter(webhook(c.webhook)), quota: c.quota}
	if s.running, err = trident.Start(context.Background(), s.topology, store); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.running.Close()) }()
	ports.Serve(s.running)

	listener, err := net.Listen("tcp", c.address)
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
