package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/alecthomas/kong"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
)

type lettersListCommand struct {
	letterFilter
	routeFlags
}

// lettersPerPage is how many letters are asked for at once. The server also ends a page at about 1 MiB.
const lettersPerPage = 1000

var errNoLetters = errors.New("the topology keeps no dead letters: call KeepDeadLetters on it")

func (c lettersListCommand) Run(ctx context.Context, line *kong.Context) error {
	filter, err := c.conditions(nil)
	if err != nil {
		return err
	}
	p := &letterPrinter{out: bufio.NewWriter(os.Stdout), filter: filter, asJSON: c.JSON}
	err = c.read(ctx, line, p.print)
	if err == nil && p.printed == 0 && !c.JSON {
		_, err = p.out.WriteString(noneFound(filter))
	}
	return cmp.Or(err, p.out.Flush())
}

type letterVisitor func(id string, letter batch.KeptLetter) error

// read visits all letters, in the order of their ids. It reads a store directly whenever it can, since that stops nothing.
func (c lettersListCommand) read(ctx context.Context, line *kong.Context, visit letterVisitor) (err error) {
	var r *runningTopology
	if location := c.store(line); location == "" {
		r, err = c.route(ctx, line, "")
	} else {
		_, err = target{location, c.Topology}.readOne(ctx, undamaged(func(s storedTopology) error { return s.letters(ctx, visit) }))
		if !errors.Is(err, bolt.ErrInUse) {
			return err
		}
		r, err = c.findOnFile(ctx, line, location)
	}
	if errors.As(err, new(silentError)) && errors.Is(err, batch.ErrTransient) {
		return fmt.Errorf("%w\nIf the topology is stopped, name its store with --state", err)
	} else if err != nil {
		return err
	}
	return r.letters(ctx, visit)
}

func (s storedTopology) letters(ctx context.Context, visit letterVisitor) error {
	table := state.TableID{Kind: state.Values, Name: query.LettersTable}
	if s.catalog.Has(table) != nil {
		return errNoLetters
	}
	values, err := codec.New[batch.KeptLetter]()
	if err != nil {
		return err
	}
	return s.scan(ctx, state.TableScan{Table: table, Visit: func(id, stored []byte) error {
		var letter batch.KeptLetter
		if err := values.Decode(stored, &letter); err != nil {
			return fmt.Errorf("letter %q: %w", id, err)
		}
		return visit(string(id), letter)
	}})
}

func (r *runningTopology) letters(ctx context.Context, visit letterVisitor) error {
	return r.use(ctx, func(client *drpc.Client) error {
		table := drpc.NewTable[string, batch.KeptLetter](client, query.LettersTable)
		for from := ""; ; {
			call, cancel := context.WithTimeout(ctx, r.flags.Timeout)
			page, err := table.Page(call, query.Range[string]{From: from, Limit: lettersPerPage})
			cancel()
			if errors.Is(err, query.ErrUnknown) {
				return errNoLetters
			}
			for i := 0; i < len(page.Rows) && err == nil; i++ {
				err = visit(page.Rows[i].Key, page.Rows[i].Value)
			}
			if err != nil || page.Next == "" {
				return err
			}
			from = page.Next
		}
	})
}

// letterPrinter prints the letters that pass a filter, and holds none.
type letterPrinter struct {
	out     *bufio.Writer
	filter  query.Redrive
	asJSON  bool
	printed int
}

// listedLetter is a line of --json.
type listedLetter struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	batch.DeadLetter
}

func (p *letterPrinter) print(id string, l batch.KeptLetter) error {
	key := exactText(l.Key, l.KeyBase64)
	if cmp.Or(p.filter.Step, l.Step) != l.Step || cmp.Or(p.filter.Key, key) != key {
		return nil
	}
	p.printed++
	if p.asJSON {
		line, err := json.Marshal(listedLetter{id, l.Time.UTC(), l.DeadLetter})
		if err == nil {
			_, err = fmt.Fprintln(p.out, printableJSON(line))
		}
		return err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "letter %s, set aside at %s\n", printable(id), l.Time.UTC().Format(time.RFC3339))
	record := exactText(l.Record, l.RecordBase64)
	for _, field := range [][2]string{{"step", l.Step}, {"place", l.Place}, {"key", key}, {"record", record}, {"error", l.Error}} {
		if field[1] != "" {
			fmt.Fprintf(&text, "  %-7s %s\n", field[0], printable(field[1]))
		}
	}
	_, err := p.out.WriteString(text.String())
	return err
}

// exactText returns a letter's text with the bytes that JSON could not carry.
func exactText(text, inBase64 string) string {
	if exact, err := base64.StdEncoding.DecodeString(inBase64); err == nil && len(exact) > 0 {
		return string(exact)
	}
	return text
}

// printableJSON escapes the control characters that JSON allows as they are, and that some terminals obey.
func printableJSON(line []byte) string {
	var escaped strings.Builder
	for _, r := range string(line) {
		if strconv.IsPrint(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}
