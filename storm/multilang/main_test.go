package multilang_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/storm"
	"github.com/tine/tine/storm/multilang"
	"github.com/tine/tine/trident"
)

// roles has what the test binary does when it is run as "BINARY as ROLE ARGS...".
var roles = map[string]func(args []string){}

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "as" {
		roles[os.Args[2]](os.Args[3:])
		return
	}
	m.Run()
}

func as(role ...string) multilang.Command {
	return multilang.Command{Args: append([]string{must(os.Executable()), "as"}, role...), Env: []string{"GORACE=atexit_sleep_ms=0"}}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// first reports whether no process has come here before.
func first(marker string) bool { return os.Mkdir(marker, 0o700) == nil }

func forever() { time.Sleep(time.Hour) }

// peer speaks the protocol with none of the package's code.
type peer struct {
	in    *bufio.Reader
	out   io.Writer
	early []heard
}

type heard struct {
	Command, Comp, Stream, Msg, PidDir string
	ID                                 json.RawMessage
	Task, Level, Pid                   int
	Tuple, Anchors                     []json.RawMessage
	text                               string
}

func (p *peer) frame() (text string, ok bool) {
	for {
		line, err := p.in.ReadString('\n')
		if err != nil || line == "end\n" {
			return strings.TrimSpace(text), err == nil
		}
		text += line
	}
}

func decode(text string) (m heard) {
	check(json.Unmarshal([]byte(text), &m))
	m.text = text
	return m
}

func (p *peer) send(format string, args ...any) {
	_, _ = fmt.Fprintf(p.out, format+"\nend\n", args...)
}

// greet answers the handshake, as a subprocess.
func greet() (*peer, heard) {
	p := &peer{in: bufio.NewReader(os.Stdin), out: os.Stdout}
	hello := p.next()
	p.send(`{"pid": %d}`, os.Getpid())
	check(os.WriteFile(filepath.Join(hello.PidDir, strconv.Itoa(os.Getpid())), nil, 0o600))
	return p, hello
}

// next answers heartbeats, and exits at the end of the input.
func (p *peer) next() (m heard) {
	for {
		if len(p.early) > 0 {
			m = p.early[0]
			p.early = p.early[1:]
		} else if text, ok := p.frame(); ok {
			m = decode(text)
		} else {
			os.Exit(0)
		}
		if m.Stream != "__heartbeat" {
			return m
		}
		p.send(`{"command": "sync"}`)
	}
}

func (p *peer) taskIDs() string {
	for {
		text, _ := p.frame()
		if strings.HasPrefix(text, "[") {
			return text
		}
		p.early = append(p.early, decode(text))
	}
}

func (p *peer) emit(anchor heard, values string) {
	p.send(`{"command": "emit", "anchors": [%s], "tuple": [%s], "need_task_ids": false}`, anchor.ID, values)
}

func (p *peer) ack(m heard) { p.send(`{"command": "ack", "id": %s}`, m.ID) }

// record collects values from any goroutine.
type record[T any] struct {
	mu  sync.Mutex
	all []T
}

func (r *record[T]) add(value T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = append(r.all, value)
}

func (r *record[T]) list() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.all)
}

func collect[T any](t *storm.Topology, name string, in storm.Input[T]) *record[T] {
	r := &record[T]{}
	storm.AddBasicBolt(t, name, func(_ context.Context, value T, _ func(struct{})) error {
		r.add(value)
		return nil
	}, in).Parallelism(1)
	return r
}

type logs struct{ record[[]byte] }

func (l *logs) Write(line []byte) (int, error) {
	l.add(bytes.Clone(line))
	return len(line), nil
}

func (l *logs) String() string {
	return strings.ReplaceAll(string(bytes.Join(l.list(), nil)), `\"`, `"`)
}

func (l *logs) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func start(t *testing.T, topology *trident.Topology, options ...trident.Option) (*trident.Handle, *logs) {
	t.Helper()
	store := must(bolt.Open(filepath.Join(t.TempDir(), "state")))
	log := &logs{}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	h, err := trident.Start(ctx, topology, store, append(options, trident.WithLogger(log.logger()), trident.WithParallelism(1))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cancel()
		_ = h.Wait()
		_ = store.Close()
	})
	return h, log
}

// drain returns the log.
func drain(t *testing.T, topology *storm.Topology) string {
	t.Helper()
	h, log := start(t, trident.Storm(topology), trident.WithDrain())
	if err := h.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	return log.String()
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func wantEqual[T comparable](t *testing.T, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

func distinct(all []int) []int { return slices.Compact(slices.Sorted(slices.Values(all))) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came true that " + what)
		}
	}
}
