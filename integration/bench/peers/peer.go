package peers

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Peer is an installed engine, with one of its APIs.
type Peer struct {
	Name                           string
	engine, class, java, classPath string
}

// Job is a workload with its input.
type Job struct {
	Workload  string // "words", "spend" or "ads".
	Files     []string
	Campaigns string // The CSV file of "ads".
	Scratch   string // A directory, in which a run makes and removes one of its own.
}

// Result describes a run from its first read to its last commit.
type Result struct {
	Time, CPU time.Duration
	// Memory is the JVM's peak resident size in bytes, or zero if this is not Linux.
	// It follows the size of the heap more than what the job needs.
	Memory int64
	// Table has the final sums. A key of "ads" is the campaign, and then the start of
	// the window in Unix milliseconds as eight big-endian bytes.
	Table map[string]int64
}

// jvmFlags favour throughput over short pauses and a small heap.
var jvmFlags = []string{
	"-Xms4g", "-Xmx4g", "-XX:+UseParallelGC", "-XX:+IgnoreUnrecognizedVMOptions", "-XX:+UseTransparentHugePages",
	"-XX:+ExitOnOutOfMemoryError", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
	"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
	"--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.lang.invoke=ALL-UNNAMED",
	"--add-opens=java.base/java.net=ALL-UNNAMED", "--add-opens=java.base/java.nio=ALL-UNNAMED",
	"--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
	"--add-opens=java.base/sun.util.calendar=ALL-UNNAMED",
}

// Run does the job in a new JVM, which ends with ctx, and with this process.
func (p Peer) Run(ctx context.Context, job Job) (result Result, err error) {
	args, err := job.args()
	if err != nil {
		return Result{}, err
	}
	dir, err := os.MkdirTemp(job.Scratch, p.engine)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return p.runIn(ctx, dir, args)
}

// runIn runs the peer's class in a directory, and reads the report that it leaves there.
func (p Peer) runIn(ctx context.Context, dir string, args []string) (_ Result, err error) {
	cmd := exec.CommandContext(ctx, p.java, jvmFlags...)
	if cmd.Dir, err = filepath.Abs(dir); err != nil {
		return Result{}, err
	}
	cmd.Args = append(append(cmd.Args, "-Djava.io.tmpdir="+cmd.Dir, "-cp", p.classPath, p.class), args...)
	cmd.Env = append(cmd.Environ(), "SPARK_LOCAL_IP=127.0.0.1")
	if _, err := cmd.StdinPipe(); err != nil { // The JVM halts when this closes.
		return Result{}, err
	}
	if log, err := cmd.CombinedOutput(); err != nil {
		return Result{}, fmt.Errorf("%s: %w\n%s", p.Name, errors.Join(ctx.Err(), err), log[max(0, len(log)-8000):])
	}
	report, err := os.ReadFile(filepath.Join(dir, "report"))
	if err != nil {
		return Result{}, err
	}
	return parseReport(report)
}

// args is the command line that Job.java reads.
func (job Job) args() ([]string, error) {
	paths := job.Files
	switch {
	case job.Workload != "words" && job.Workload != "spend" && job.Workload != "ads":
		return nil, fmt.Errorf("there is no workload %q", job.Workload)
	case len(paths) == 0:
		return nil, errors.New("the job has no files")
	case job.Workload == "ads" && job.Campaigns == "":
		return nil, errors.New("ads needs a file of campaigns")
	case job.Workload == "ads":
		paths = append([]string{job.Campaigns}, paths...)
	}
	args := []string{job.Workload}
	for _, path := range paths {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		args = append(args, path)
	}
	return args, nil
}

// parseReport reads a line of figures, and then rows "key sum" or "campaign window sum".
func parseReport(report []byte) (r Result, err error) {
	figures, rows, _ := bytes.Cut(report, []byte("\n"))
	if _, err := fmt.Sscanf(string(figures), "%d %d %d", &r.Time, &r.CPU, &r.Memory); err != nil {
		return Result{}, fmt.Errorf("the report starts with %q: %w", figures, err)
	}
	r.Table = map[string]int64{}
	for row := range strings.Lines(string(rows)) {
		key, sum, err := parseRow(strings.Fields(row))
		if err != nil {
			return Result{}, fmt.Errorf("the row %q: %w", row, err)
		}
		if _, seen := r.Table[key]; seen {
			return Result{}, fmt.Errorf("the row %q repeats a key", row)
		}
		r.Table[key] = sum
	}
	return r, nil
}

func parseRow(fields []string) (key string, sum int64, err error) {
	switch len(fields) {
	case 2:
		key = fields[0]
	case 3:
		start, err := strconv.ParseUint(fields[1], 10, 64)
		if err != nil {
			return "", 0, err
		}
		key = string(binary.BigEndian.AppendUint64([]byte(fields[0]), start))
	default:
		return "", 0, errors.New("it has neither two fields nor three")
	}
	sum, err = strconv.ParseInt(fields[len(fields)-1], 10, 64)
	return key, sum, err
}
