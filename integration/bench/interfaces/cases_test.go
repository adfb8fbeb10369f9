//go:build unix

package interfaces

import (
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	runs     = flag.Int("runs", 1, "runs of each program; the median is reported")
	scale    = flag.Float64("scale", 1, "share of the full number of records")
	profiles = flag.String("profiles", "", "`directory` for a CPU profile of each program's timed part")
)

// cases gives each interface so many small and large records that the slower program takes about a second.
var cases = []struct {
	name         string
	small, large int
	prepare      func(*testing.B, *input) programs
}{
	{"kafka-in", 1_000_000, 60_000, kafkaIn},
	{"kafka-out", 1_000_000, 30_000, kafkaOut},
	{"redis-in", 500_000, 60_000, redisIn},
	{"redis-out", 200_000, 15_000, redisOut},
	{"csv", 1_000_000, 60_000, csvIn},
	{"gzip", 1_000_000, 30_000, gzipIn},
	{"file-lines", 1_000_000, 60_000, linesOut},
	{"file-json", 1_000_000, 30_000, jsonOut},
	{"sql", 300_000, 15_000, sqlOut},
	{"state", 500_000, 40_000, structState},
	{"distinct", 1_000_000, 60_000, distinct},
	{"quantiles", 1_000_000, 60_000, quantiles},
	{"sliding", 1_000_000, 60_000, sliding},
	{"timers", 300_000, 30_000, timers},
	{"watch-http", 200_000, 15_000, watchOver(overHTTP)},
	{"watch-grpc", 200_000, 15_000, watchOver(overGRPC)},
	{"get-http", 10_000, 5_000, askOver(overHTTP, client.get)},
	{"get-grpc", 10_000, 5_000, askOver(overGRPC, client.get)},
	{"call-http", 10_000, 5_000, askOver(overHTTP, client.call)},
	{"call-grpc", 10_000, 5_000, askOver(overGRPC, client.call)},
	{"backup", 300_000, 15_000, backup},
	{"restore", 300_000, 15_000, restore},
}

// programs do one job. Each calls [trial.time] once, and returns the digest of its result.
type programs struct {
	tine, plain func(*trial) digest
	// want is zero if the input alone does not give the result. Then the two must agree.
	want digest
}

func BenchmarkInterfaces(b *testing.B) {
	servers := &servers{owner: b}
	for _, c := range cases {
		b.Run(c.name, func(b *testing.B) {
			run := func(name string, records, bytes int) {
				b.Run(name, func(b *testing.B) {
					compare(b, c.prepare(b, newInput(b, servers, max(1000, int(float64(records)**scale)), bytes)))
				})
			}
			run("small", c.small, 100)
			run("large", c.large, 4000)
		})
	}
}

// compare runs the programs in turn, checks their results, and reports their times.
func compare(b *testing.B, p programs) {
	var tine, plain times
	for range *runs {
		plainResult := p.plain(&trial{b, "plain", &plain})
		tineResult := p.tine(&trial{b, "tine", &tine})
		if tineResult != plainResult || tineResult.Count == 0 || p.want != (digest{}) && p.want != tineResult {
			b.Fatalf("Tine's result is %v, the plain program's %v, and the input's %v", tineResult, plainResult, p.want)
		}
	}
	report := func(unit string, tine, plain []time.Duration) {
		b.ReportMetric(median(tine), unit+"-tine")
		b.ReportMetric(median(plain), unit+"-plain")
		b.ReportMetric(median(tine)/median(plain), unit+"-ratio")
	}
	b.ReportMetric(0, "ns/op") // That would include the preparation.
	report("wall", tine.wall, plain.wall)
	report("cpu", tine.cpu, plain.cpu)
}

type times struct{ wall, cpu []time.Duration }

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]).Seconds() / 2
}

// trial is one run of one program.
type trial struct {
	*testing.B
	program string
	times   *times
}

// time measures the part of a program that counts. CPU time is this process's, and so leaves out a server's.
func (t *trial) time(work func()) {
	syscall.Sync() // Or else this program's syncs would wait for what the last one wrote.
	runtime.GC()
	if *profiles != "" {
		name := strings.Join(append(strings.Split(t.Name(), "/")[1:], t.program), "-")
		out, err := os.Create(filepath.Join(*profiles, name+".pprof"))
		must(t, err)
		defer out.Close()
		must(t, pprof.StartCPUProfile(out))
		defer pprof.StopCPUProfile()
	}
	began, used := time.Now(), cpuTime(t)
	work()
	t.times.wall = append(t.times.wall, time.Since(began))
	t.times.cpu = append(t.times.cpu, cpuTime(t)-used)
}

func cpuTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func must(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}
