package redisstream_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/redisstream"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/state"
	"github.com/tine/tine/trident/tridenttest"
)

func (d *driver) seek(to string) {
	d.t.Helper()
	d.stop()
	changed, err := redisstream.Seek(d.positions, "s", to)
	must(d.t, err)
	maps.Copy(d.positions, changed)
}

func do(t *testing.T, server *redistest.Server, commands [][]any) {
	for _, command := range commands {
		server.Do(t, command...)
	}
}

// Each case has added the entries 1 to 5, and read the first.
func TestLoss(t *testing.T) {
	server := redistest.Start(t)
	anew := func(ids ...string) (commands [][]any) {
		commands = [][]any{{"DEL", "s"}}
		for _, id := range ids {
			commands = append(commands, []any{"XADD", "s", id, "data", "new" + id})
		}
		return commands
	}
	for name, c := range map[string]struct {
		commands [][]any
		phrase   string
		rest     []string
	}{
		"read entries trimmed":   {[][]any{{"XTRIM", "s", "MAXLEN", 4}}, "", numbers(2, 5)},
		"read entries deleted":   {[][]any{{"XDEL", "s", "1-0"}}, "", numbers(2, 5)},
		"trimmed":                {[][]any{{"XTRIM", "s", "MAXLEN", 1}}, "lost 3 unread entries after ID 1-0", []string{"5"}},
		"trimmed to nothing":     {[][]any{{"XTRIM", "s", "MAXLEN", 0}}, "lost 4 unread entries", nil},
		"one deleted":            {[][]any{{"XDEL", "s", "3-0"}}, "lost 1 unread entry", []string{"2", "4", "5"}},
		"the last deleted":       {[][]any{{"XDEL", "s", "1-0", "4-0", "5-0"}}, "lost 2 unread entries", []string{"2", "3"}},
		"gone":                   {anew(), "is gone", nil},
		"anew with higher IDs":   {anew("7", "8"), "created anew", []string{"new7", "new8"}},
		"anew with the same IDs": {anew("1", "2"), "created anew", []string{"new2"}},
		"anew around the cursor": {anew("0-1", "2"), "created anew", []string{"new2"}},
		"anew with lower IDs":    {anew("0-1", "0-2"), "created anew", nil},
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/restart=", restart), func(t *testing.T) {
				server.Do(t, "FLUSHALL")
				fill(t, server, 1, 5)
				d := drive(t, redisstream.Data(server.URL()+"?stream=s"))
				want(t, d.read(1), "1")
				if restart {
					d.stop()
				}
				do(t, server, c.commands)
				if c.phrase != "" {
					d.fails(batch.ErrLostInput, c.phrase)
					d.fails(batch.ErrLostInput, "`tine source seek --source in --partition s --to next`")
					d.seek("next")
				}
				want(t, d.read(100), c.rest...)

				fill(t, server, 10, 12)
				want(t, d.read(1), "10")
				server.Do(t, "XTRIM", "s", "MAXLEN", 1)
				d.fails(batch.ErrLostInput, "lost 1 unread entry after ID 10-0")
			})
		}
	}
}

func TestAServerThatWentBackIsNoticed(t *testing.T) {
	server := redistest.Start(t)
	fill(t, server, 1, 3)
	server.Do(t, "SAVE")
	fill(t, server, 4, 5)
	d := drive(t, redisstream.Data(server.URL()+"?stream=s"))
	d.read(5)
	d.stop()
	server.Kill()
	must(t, server.Restart())
	d.fails(batch.ErrLostInput, "gone back in time")
	fill(t, server, 6, 9)
	d.fails(batch.ErrLostInput, "gone back in time")
	d.seek("next")
	want(t, d.read(100), numbers(6, 9)...)
}

// Its counters and its missing entry could be those of a trim with ACKED, but its entries do not add up.
func TestATrimmedServerThatWentBackIsNoticedBeforeAnyRead(t *testing.T) {
	server := redistest.Start(t)
	fill(t, server, 1, 3)
	d := drive(t, redisstream.Data(server.URL()+"?stream=s"))
	d.read(3)
	server.Do(t, "XTRIM", "s", "MAXLEN", 2)
	server.Do(t, "COPY", "s", "older")
	fill(t, server, 4, 5)
	d.read(2)
	server.Do(t, "RENAME", "older", "s")
	fill(t, server, 6, 20)
	_, err := d.try(1)
	wantError(t, err, batch.ErrLostInput, "gone back in time")
}

func TestAStreamThatComesAfterTheStartIsOwedWhole(t *testing.T) {
	server := redistest.Start(t)
	d := drive(t, redisstream.Data(server.URL()+"?stream=s"))
	want(t, d.read(1))
	d.stop()
	fill(t, server, 1, 5)
	server.Do(t, "XTRIM", "s", "MAXLEN", 3)
	d.fails(batch.ErrLostInput, "lost 2 unread entries")
}

// The stream has gaps before the first start. It must stop just when an unread entry is taken.
func TestLossAgreesWithAModel(t *testing.T) {
	server := redistest.Start(t)
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			server.Do(t, "FLUSHALL")
			fill(t, server, 1, 12)
			present := numbers(1, 12)
			last := 12
			remove := func() string {
				i := 0
				if random.IntN(3) == 0 {
					i = random.IntN(len(present))
					server.Do(t, "XDEL", "s", present[i]+"-0")
				} else {
					server.Do(t, "XTRIM", "s", "MAXLEN", len(present)-1)
				}
				text := present[i]
				present = slices.Delete(present, i, i+1)
				return text
			}
			for range random.IntN(5) {
				remove()
			}
			d := drive(t, redisstream.Data(server.URL()+"?stream=s"))
			unread := slices.Clone(present)
			for step := range 20 {
				switch action := random.IntN(5); {
				case step == 0 || action < 2:
					n := 1 + random.IntN(3)
					want(t, d.read(n), unread[:min(n, len(unread))]...)
					unread = unread[min(n, len(unread)):]
				case action == 2:
					last++
					fill(t, server, last, last)
					present = append(present, fmt.Sprint(last))
					unread = append(unread, fmt.Sprint(last))
				case action == 3:
					d.stop()
				case len(present) > 0:
					if i := slices.Index(unread, remove()); i >= 0 {
						before := maps.Clone(d.positions)
						d.fails(batch.ErrLostInput, "lost 1 unread entry")
						d.positions = before
						unread = slices.Delete(unread, i, i+1)
						d.seek("next")
						want(t, d.read(1), unread[:min(1, len(unread))]...)
						unread = unread[min(1, len(unread)):]
					}
				}
			}
			want(t, d.read(100), unread...)
		})
	}
}

func TestLossIsCountedInALongBacklog(t *testing.T) {
	server := redistest.Start(t)
	server.Do(t, "EVAL", "for i = 1, 70000 do redis.call('XADD', KEYS[1], i .. '-0', 'data', i) end", 1, "s")
	d := drive(t, redisstream.Data(server.URL()+"?stream=s"))
	d.read(1)
	server.Do(t, "XDEL", "s", "7-0", "69999-0")
	d.fails(batch.ErrLostInput, "lost 2 unread entries")
	d.seek("69998")
	want(t, d.read(100), "69998", "70000")
}

func TestInputOfLostCommits(t *testing.T) {
	server := redistest.Start(t)
	for name, c := range map[string]struct {
		emptied  bool
		commands [][]any
		phrase   string
	}{
		"an older store":           {false, nil, ""},
		"an empty store":           {true, nil, ""},
		"an older store, trimmed":  {false, [][]any{{"XTRIM", "s", "MAXLEN", 1}}, "lost 2 unread entries"},
		"an empty store, trimmed":  {true, [][]any{{"XTRIM", "s", "MAXLEN", 1}}, "lost 3 unread entries"},
		"an older store and input": {false, [][]any{{"RENAME", "older", "s"}}, "all of those 3 entries"},
		"an empty store and input": {true, [][]any{{"DEL", "s"}}, "all of those 4 entries"},
	} {
		t.Run(name, func(t *testing.T) {
			server.Do(t, "FLUSHALL")
			fill(t, server, 1, 3)
			server.Do(t, "XTRIM", "s", "MINID", 3)
			server.Do(t, "COPY", "s", "older")
			d := drive(t, redisstream.Data(server.URL()+"?stream=s"))
			d.read(1)
			older := maps.Clone(d.positions)
			first := 4
			if c.emptied {
				older = map[string][]byte{}
				first = 3
			}
			fill(t, server, 4, 6)
			d.read(3)
			d.stop()
			d.reached = d.positions
			d.positions = older
			do(t, server, c.commands)
			if c.phrase != "" {
				d.fails(batch.ErrLostInput, c.phrase)
			} else {
				want(t, d.read(100), numbers(first, 6)...)
			}
		})
	}
}

func TestATopologyStopsAtLostInputAndGoesOnAfterASeek(t *testing.T) {
	server := redistest.Start(t)
	source := redisstream.Data(server.URL() + "?stream=s")
	store := newStore(t)
	out := tridenttest.NewSink[string]()
	fill(t, server, 1, 1)
	must(t, drain(t, source, out, store))
	fill(t, server, 2, 5)
	server.Do(t, "XTRIM", "s", "MAXLEN", 1)
	wantError(t, drain(t, source, out, store), batch.ErrLostInput, "--topology pipe --source in --partition s --to next")
	must(t, state.Reposition(t.Context(), store.Ledger("pipe"), 1, "in", func(positions map[string][]byte) (map[string][]byte, error) {
		return redisstream.Seek(positions, "s", "next")
	}))
	must(t, drain(t, source, out, store))
	want(t, out.Records(), "1", "5")
}
