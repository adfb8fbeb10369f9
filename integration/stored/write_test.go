package stored

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident"
)

var newFormat = flag.Int("write", 0, "write fixtures for today's format, which has this number")

func TestWriteFixtures(t *testing.T) {
	if *newFormat == 0 {
		t.Skip("it runs only with -write")
	}
	check(t, writeFixtures(t, filepath.Join("testdata", fmt.Sprint("v", *newFormat))))
}

func TestFixturesAreNotWrittenAgain(t *testing.T) {
	if err := writeFixtures(t, t.TempDir()); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing to a folder that exists: %v", err)
	}
}

func writeFixtures(t *testing.T, dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	path, server, grouped := filepath.Join(t.TempDir(), "state.db"), redistest.Start(t), redistest.Start(t)
	files := map[string][]byte{}
	files[boltSink], files[backupFile] = fill(t, openBolt(t, path))
	files[redisSink], _ = fill(t, openRedis(t, server))
	files[groupsSink], _ = fill(t, openRedis(t, grouped, fourGroups))
	files[groupsFile] = dumpRedis(t, grouped)
	files[boltFile], files[redisFile] = must(os.ReadFile(path))(t), dumpRedis(t, server)
	for file, content := range files {
		if filepath.Ext(file) == ".gz" {
			var zipped bytes.Buffer
			w := must(gzip.NewWriterLevel(&zipped, gzip.BestCompression))(t)
			must(w.Write(content))(t)
			check(t, w.Close())
			content = zipped.Bytes()
		}
		check(t, os.WriteFile(filepath.Join(dir, file), content, 0o644))
	}
	return nil
}

// fill runs the program to a clean stop, and then again until it crashes with work left over.
func fill(t *testing.T, store state.Store) (storedSink, backup []byte) {
	out := &sink{}
	p := newProgram(*newFormat, folded, out)
	h := p.start(t.Context(), t, store, 0)
	p.note(t, h, 1, notes/2)
	p.results(t, h, out)

	ctx, crash := context.WithCancel(t.Context())
	out.stuck = make(chan struct{})
	p = newProgram(*newFormat, journaled, out)
	h = p.start(ctx, t, neverFolded{store}, 10*time.Minute)
	<-out.stuck
	for total := int64(0); total < journaled*(journaled+1)/2; time.Sleep(time.Millisecond) {
		var err error
		total, _, err = p.total.Get(ctx, h, trident.All{})
		check(t, err)
	}
	must(h.Pause(ctx))(t)
	p.note(t, h, notes/2+1, notes)
	var archive bytes.Buffer
	must(h.Backup(ctx, &archive))(t)
	crash()
	_ = h.Wait() // It says that it was cancelled.
	unsettled(t, store)
	return must(json.Marshal(out))(t), archive.Bytes()
}

type neverFolded struct{ state.Store }

// String keeps this machine's path out of the backup.
func (neverFolded) String() string { return "state.db" }

func (s neverFolded) Ledger(topology string) state.Ledger {
	root, groups := state.Split(s.Store.Ledger(topology))
	if len(groups) == 0 {
		return stuckLedger{root}
	}
	stuck := &state.Grouped{Ledger: stuckLedger{root}}
	for _, group := range groups {
		stuck.Groups = append(stuck.Groups, stuckGroup{group})
	}
	return stuck
}

type stuckLedger struct{ state.Ledger }

func (stuckLedger) Fold(ctx context.Context, _ batch.Epoch, _ state.Piece) error {
	<-ctx.Done()
	return ctx.Err()
}

type stuckGroup struct{ state.Group }

func (stuckGroup) Fold(ctx context.Context, epoch batch.Epoch, piece state.Piece) error {
	return stuckLedger{}.Fold(ctx, epoch, piece)
}
