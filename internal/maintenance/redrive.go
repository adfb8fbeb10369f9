package maintenance

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/program"
	"github.com/tine/tine/query"
	"github.com/tine/tine/state"
)

// redriving is the job of a re-drive. A letter is deleted by the very batch that gives it to its step, so it needs no
// position: a job that is begun again finds only the letters that are left.
type redriving struct {
	query.Redrive
	program *program.Program
	letters *codec.Value

	from []byte
	// end is above the ids of the letters that were there when the job began, and not above those that fail again.
	end  []byte
	done query.Redriven
}

var lettersTable = state.TableID{Kind: state.Values, Name: query.LettersTable}

func newRedrive(r query.Redrive, p *program.Program) (Job, error) {
	_, hasStep := p.LetterStep(r.Into)
	switch {
	case p.Shape == "":
		return nil, batch.Errorf(query.ErrArgument, "the topology keeps no dead letters: call KeepDeadLetters on it")
	case r.Into != "" && (r.Step == "" || r.Discard):
		return nil, batch.Errorf(query.ErrArgument, "to re-drive letters into another step, also say which step they are of")
	case r.Into != "" && !hasStep:
		return nil, batch.Errorf(query.ErrArgument, "there is no step %.100q: --explain lists the steps", r.Into)
	}
	r.IDs = slices.Compact(slices.Sorted(slices.Values(r.IDs)))
	letters, err := codec.NewValue(reflect.TypeFor[batch.KeptLetter]())
	return &redriving{Redrive: r, program: p, letters: letters}, err
}

// Next implements [Job].
func (r *redriving) Next(ctx context.Context, tables Tables, txid batch.TxID, rows int) (w Work, err error) {
	if r.end == nil {
		r.end = []byte(operator.LetterID(txid, 0))
	}
	w = Work{Letters: map[string][]operator.Redriven{}}
	deletions := map[string][]byte{}
	visit := func(id, stored []byte) error {
		if string(id) >= string(r.end) {
			return errEnough
		}
		var letter batch.KeptLetter
		if err := r.letters.Decode(stored, unsafe.Pointer(&letter)); err != nil {
			return err
		}
		if r.Step != "" && letter.Step != r.Step || r.Key != "" && !hasKey(letter, r.Key) {
			return nil
		}
		if err := r.send(letter, len(deletions), w.Letters); err != nil {
			r.leave(id, err)
			return nil
		}
		deletions[string(id)] = nil
		r.done.Letters++
		return nil
	}
	if len(r.IDs) > 0 {
		err = r.visitIDs(ctx, tables, newAllowance(rows), visit)
	} else {
		r.from, err = newAllowance(rows).scan(ctx, tables, lettersTable, nil, r.from, visit)
	}
	if err != nil && !errors.Is(err, errEnough) {
		return w, err
	}
	w.Deletions = state.ChangesOf(lettersTable, deletions)
	if err != nil || r.from == nil && len(r.IDs) == 0 {
		w.Result = &Result{Redriven: r.done}
	}
	return w, nil
}

var errEnough = errors.New("the rest have come since the job began")

func (r *redriving) visitIDs(ctx context.Context, tables Tables, left *allowance, visit func(id, stored []byte) error) error {
	for ; len(r.IDs) > 0 && !left.spent(); r.IDs = r.IDs[1:] {
		id := []byte(r.IDs[0])
		stored, err := tables.StoredRows(ctx, lettersTable, [][]byte{id[:min(len(id), batch.MaxKeySize)]})
		if err == nil && stored[0] != nil {
			left.spend(id, stored[0])
			err = visit(id, stored[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// hasKey reports whether a letter shows a key, or its record is a pair with that key, alone or with a window.
func hasKey(letter batch.KeptLetter, key string) bool {
	input, ok := operator.ParseLetterInput(letter.Input)
	if letter.Key == key || !ok || input.KeySchema() == nil {
		return letter.Key == key
	}
	keys, err := input.KeySchema().Parse(key, false)
	return err == nil && keys.Has(input.Key)
}

func (r *redriving) leave(id []byte, why error) {
	if r.done.Left == 0 {
		r.done.Why = fmt.Sprintf("letter %s: %v", id, why)
	}
	r.done.Left++
}

// send adds a letter to those of its step, or says why that cannot take it.
func (r *redriving) send(letter batch.KeptLetter, number int, to map[string][]operator.Redriven) error {
	if r.Discard {
		return nil
	}
	input, ok := operator.ParseLetterInput(letter.Input)
	if !ok {
		return errors.New("it has only the text of its record, since that did not parse, was a row of a table, or cannot be stored")
	}
	name := letter.Step
	if r.Into != "" {
		name = r.Into
	}
	step, ok := r.program.LetterStep(name)
	graphThen, versionsThen, _ := strings.Cut(input.Shape, " ")
	graphNow, versionsNow, _ := strings.Cut(r.program.Shape, " ")
	switch {
	case !ok:
		return fmt.Errorf("there is no step %q any more: say which step is to get its letters, with --into", name)
	case r.Into == "" && versionsThen != versionsNow:
		return errors.New("a table has been migrated since, so its record may have an old key or unit: if not, name its step with --into")
	case r.Into == "" && !step.Named && graphThen != graphNow:
		return fmt.Errorf("the graph has changed, so %q may be another step now: say which step is to get its letters, with --into", name)
	case input.Input >= len(step.Routers) || step.Routers[input.Input].Records == nil:
		return fmt.Errorf("step %q has no such input", name)
	}
	if _, err := input.Decode(step.Routers[input.Input].Records); err != nil {
		return err
	}
	to[name] = append(to[name], operator.Redriven{LetterInput: input, Place: letter.Place, Number: number})
	return nil
}
