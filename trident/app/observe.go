package app

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/dashboard"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/metrics"
)

// observing is the flags for logs and profiles, and what serves them.
type observing struct {
	format   string
	level    *slog.Level
	profiles bool
	registry *prometheus.Registry
}

func (o *observing) define(set *flag.FlagSet) {
	const formats = "write logs in this `format`: text or json (default: as the program has set up package slog)"
	set.Func("log", formats, func(format string) error {
		o.format = format
		if format != "text" && format != "json" {
			return errors.New("use text or json")
		}
		return nil
	})
	set.Func("log-level", "least `level` to log: debug, info, warn or error (default: info)", func(name string) error {
		o.level = new(slog.Level)
		if o.level.UnmarshalText([]byte(name)) != nil {
			return errors.New("use debug, info, warn or error")
		}
		return nil
	})
	set.BoolVar(&o.profiles, "pprof", false, "serve Go's profiles under "+profiles)
}

// logTo sets up the default logger. stderr is a way to standard error.
func (o *observing) logTo(stderr io.Writer) {
	options := &slog.HandlerOptions{}
	if o.level != nil {
		options.Level = *o.level
		slog.SetLogLoggerLevel(*o.level)
	}
	switch {
	case o.format == "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(stderr, options)))
	case o.format == "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(stderr, options)))
	case log.Writer() == os.Stderr: // Else the program has chosen where its logs go.
		log.SetOutput(stderr) // The default slog.Logger writes there too.
	}
}

// failed writes a program's last words, in the form of its logs if that was asked for.
func (o *observing) failed(topology string, err error) {
	if o.format == "" {
		fmt.Fprintf(os.Stderr, "%s: %v\n", topology, err)
		return
	}
	o.logTo(os.Stderr)
	slog.Error("failed", "topology", topology, "cause", err)
}

// mount serves Prometheus's default registry too, which has Go's metrics and the program's own.
func (o *observing) mount(ports *drpc.Ports) {
	o.registry = prometheus.NewRegistry()
	ports.Handle("/metrics", promhttp.HandlerFor(prometheus.Gatherers{prometheus.DefaultGatherer, o.registry}, promhttp.HandlerOpts{}))
	dashboard.Mount(ports)
	if o.profiles {
		ports.Handle(profiles, http.HandlerFunc(serveProfile))
	}
}

// hideSecrets takes them out of os.Args. Prometheus's client imports package expvar,
// which shows the command line to whoever can reach http.DefaultServeMux.
func hideSecrets(tokens ...string) {
	for i, arg := range os.Args {
		for _, token := range tokens {
			if token != "" {
				arg = strings.ReplaceAll(arg, token, "***")
			}
		}
		os.Args[i] = text.Redact(arg)
	}
}

func (o *observing) collect(h *trident.Handle) { o.registry.MustRegister(metrics.Collector(h)) }
