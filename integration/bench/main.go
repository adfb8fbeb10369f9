// Bench generates the workloads, and times the example programs beside a plain Go loop that
// does the same job with no framework and no durability, and beside Flink, Spark and Trident.
// It checks every run's table against the loop's result. Its further parts measure latency,
// growth, memory, a restart, Storm tuples, a cluster, groups in Redis, Nexmark beside Flink SQL and on
// live input, many rows under one key, tables that change, slow calls, an inbox, a rebuild and large tables in Redis.
// The part interfaces times each connector and API beside a plain program. With no names it runs them all.
//
//	make bench BENCHFLAGS='[-runs 3] [-scale 1] [-peers=false] [-dir DIR] [NAME...]'
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

const module = "github.com/tine/tine"

// settings is the flags.
type settings struct {
	dir, chart string
	queries    string
	leaveOut   string
	cases      string
	runs       int
	scale      float64
	check      float64
	peers      bool
}

type part struct {
	name    string
	measure func(*session) error
}

// session is one run of the benchmark.
type session struct {
	settings
	checkout string // The directory of Tine's module.
	panels   []panel
}

func parts() (all []part) {
	for _, w := range workloads {
		all = append(all, part{w.name, w.compareEngines})
	}
	return append(all,
		part{"nexmark", measureNexmark},
		part{"queries", measureQueries}, part{"latency", measureLatencyCurve},
		part{"restart", measureRestart}, part{"idle", measureIdle}, part{"longer", measureLongerInput}, part{"wider", measureMoreKeys},
		part{"dedup", measureDedup},
		part{"memory", measureMemory}, part{"tuples", measureTuples}, part{"cluster", measureCluster}, part{"groups", measureGroups},
		part{"live", measureLive}, part{"hotkey", measureHotKey}, part{"rows", measureRows}, part{"append", measureAppend},
		part{"revenue", measureRevenue}, part{"change", measureChange}, part{"calls", measureCalls},
		part{"inbox", measureInbox}, part{"rebuild", measureRebuild}, part{"redis", measureRedisTables},
		part{"interfaces", measureInterfaces})
}

func main() {
	var s session
	flag.IntVar(&s.runs, "runs", 3, "runs of each program; the median time is reported")
	flag.Float64Var(&s.scale, "scale", 1, "share of the full number of lines, and of the full time of what runs for a time")
	flag.StringVar(&s.dir, "dir", "",
		"directory for the input and the state, where input is kept for the next time (default: a temporary one)")
	flag.BoolVar(&s.peers, "peers", true, "run Flink, Spark and Trident too, which are installed under bin/")
	flag.StringVar(&s.leaveOut, "without", "", "`names` of peers to leave out of the workloads, such as \"Flink SQL,Trident\"")
	flag.StringVar(&s.chart, "chart", "", "SVG `file` to draw the comparisons with peers in")
	flag.StringVar(&s.queries, "queries", allQueries(), "`names` of the Nexmark queries that the parts nexmark and live run")
	flag.Float64Var(&s.check, "check", 0.25, "share of its events on which the part nexmark compares the two engines' results")
	flag.StringVar(&s.cases, "cases", ".", "`pattern` of the cases that the part interfaces runs, such as kafka or csv/large")
	flag.Parse()
	if err := s.run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (s *session) run(names []string) (err error) {
	if s.runs < 1 || s.scale <= 0 {
		return errors.New("-runs and -scale must be above zero")
	}
	if s.check <= 0 || s.check > 1 {
		return errors.New("-check must be above zero and at most 1")
	}
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	if s.dir == "" {
		if s.dir, err = os.MkdirTemp("", "tine-bench"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	}
	if s.dir, err = filepath.Abs(s.dir); err != nil {
		return err
	}
	if err := s.buildPrograms(); err != nil {
		return err
	}
	fmt.Printf("%s, %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	for _, p := range chosen {
		if err := p.measure(s); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	if s.chart == "" {
		return nil
	}
	return os.WriteFile(s.chart, drawChart(s.panels), 0o600)
}

// buildPrograms finds the checkout, and builds each program in the module that it belongs to.
func (s *session) buildPrograms() error {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return fmt.Errorf("run this in a checkout of Tine: go list: %w", err)
	}
	s.checkout = strings.TrimSpace(string(out))
	for dir, programs := range map[string][]string{
		".": {
			"./examples/wordcount", "./examples/spend", "./examples/adviews", "./examples/nexmark", "./examples/revenue", "./cmd/tine",
		},
		"integration": {
			"./programs/collect", "./programs/fan", "./programs/grind", "./programs/hoard", "./programs/unique", "./bench/payments",
		},
	} {
		build := exec.Command("go", "build", "-C", filepath.Join(s.checkout, dir), "-o", s.dir+"/")
		build.Args = append(build.Args, programs...)
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w: %s", programs, err, out)
		}
	}
	return nil
}

func choose(names []string) (chosen []part, err error) {
	all := parts()
	if len(names) == 0 {
		return all, nil
	}
	var known []string
	for _, p := range all {
		known = append(known, p.name)
	}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no part %q: they are %s", name, known)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// scaled returns a share of a time, and at least a second.
func (s *session) scaled(d time.Duration) time.Duration {
	return max(time.Second, time.Duration(s.scale*float64(d)))
}

// input returns a workload's files, at so many times its size.
func (s *session) input(w workload, times float64) (workload, []string, error) {
	w.lines = int(float64(w.lines) * s.scale * times)
	files, err := w.generate(s.dir)
	return w, files, err
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]).Seconds() / 2
}
