package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/drpc"
	"github.com/tine/tine/query"
)

type lettersCommands struct {
	List    lettersListCommand `cmd:"" help:"Print the kept dead letters."`
	Redrive redriveCommand     `cmd:"" help:"Give kept dead letters to the steps that failed on them, each exactly once."`
	Discard discardCommand     `cmd:"" help:"Delete kept dead letters."`
}

// letterFilter is the flags that pick letters.
type letterFilter struct {
	Step *string `help:"Only the letters of this step." placeholder:"NAME"`
	Key  *string `help:"Only the letters with this key." placeholder:"KEY"`
}

// conditions refuses an empty one, as from a shell variable that is not set, since that would pick every letter.
func (f letterFilter) conditions(ids []string) (query.Redrive, error) {
	r := query.Redrive{IDs: slices.Compact(slices.Sorted(slices.Values(ids)))}
	if f.Step != nil {
		r.Step = *f.Step
	}
	if f.Key != nil {
		r.Key = *f.Key
	}
	if f.Step != nil && r.Step == "" || f.Key != nil && r.Key == "" || slices.Contains(ids, "") {
		return r, usageError{errors.New("an id, --step or --key cannot be empty")}
	}
	return r, checkUTF8()
}

// running returns the topology for a command that only the program can carry out.
func (f routeFlags) running(ctx context.Context, line *kong.Context, otherwise string) (*runningTopology, error) {
	r, err := f.route(ctx, line, f.store(line))
	if r == nil && err == nil {
		err = errors.New("no topology was found running on that store: start it, or give its address with --grpc or --etcd" + otherwise)
	}
	return r, err
}

type redriveCommand struct {
	IDs []string `arg:"" optional:"" name:"id" help:"Only the letters with these ids."`
	letterFilter
	Into string `help:"The step that is to get the letters of --step, if that has another name by now." placeholder:"NAME"`
	routeFlags
}

func (c redriveCommand) Run(ctx context.Context, line *kong.Context) error {
	letters, err := c.conditions(c.IDs)
	if err != nil {
		return err
	}
	letters.Into = c.Into
	if letters.Into != "" && letters.Step == "" {
		return usageError{errors.New("--into needs --step, to say whose letters it gets")}
	}
	r, err := c.running(ctx, line, "")
	if err != nil {
		return err
	}
	return r.redrive(ctx, letters, "re-drove")
}

type discardCommand struct {
	IDs []string `arg:"" optional:"" name:"id" help:"Only the letters with these ids."`
	letterFilter
	confirmFlag
	routeFlags
}

func (c discardCommand) Run(ctx context.Context, line *kong.Context) error {
	letters, err := c.conditions(c.IDs)
	if err != nil {
		return err
	}
	letters.Discard = true
	r, err := c.running(ctx, line, ". While it is stopped, `tine state delete --table "+query.LettersTable+" --key ID` deletes a letter")
	if err != nil {
		return err
	}
	if err := c.ask(fmt.Sprintf("This deletes %s from %s. They cannot be re-driven afterwards.", describeLetters(letters), r)); err != nil {
		return err
	}
	return r.redrive(ctx, letters, "discarded")
}

func describeLetters(r query.Redrive) string {
	text := "all dead letters"
	if len(r.IDs) > 0 {
		text = fmt.Sprintf("the dead letters %q", r.IDs)
	}
	if r.Step != "" {
		text += fmt.Sprintf(" of step %q", r.Step)
	}
	if r.Key != "" {
		text += fmt.Sprintf(" with the key %q", r.Key)
	}
	return text
}

// redrive prints what has become of the letters, and fails if some are left.
func (r *runningTopology) redrive(ctx context.Context, letters query.Redrive, did string) error {
	done, err := maintain(ctx, r, (*drpc.Client).Redrive, letters)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("%s %s, at txid %d\n", did, count(done.Letters, "letter", "letters"), done.TxID)
	if done.Letters+done.Left == 0 {
		if err := r.checkStep(ctx, letters.Step); err != nil {
			return err
		}
		text = noneFound(letters)
	}
	if err := show(output{r.flags.JSON}, done, text); err != nil {
		return err
	}
	if missing := int64(len(letters.IDs)) - done.Letters - done.Left; missing > 0 {
		fmt.Fprintf(os.Stderr, "tine: no letter was found for %d of the ids\n", missing)
	}
	if done.Left > 0 {
		return fmt.Errorf("%s left: %s", count(done.Left, "letter is", "letters are"), printable(done.Why))
	}
	return nil
}

// checkStep fails if a step has no letters while others have, since its name may be mistyped.
func (r *runningTopology) checkStep(ctx context.Context, step string) error {
	if step == "" {
		return nil
	}
	steps := map[string]bool{}
	err := r.letters(ctx, func(_ string, letter batch.KeptLetter) error {
		steps[letter.Step] = true
		return nil
	})
	if err != nil || len(steps) == 0 || steps[step] {
		return err
	}
	return fmt.Errorf("no letter is of step %q: the steps that have letters are %q", step, slices.Sorted(maps.Keys(steps)))
}

// noneFound says that some conditions have picked no letter.
func noneFound(r query.Redrive) string {
	if len(r.IDs) == 0 && r.Step == "" && r.Key == "" {
		return "no dead letters are kept\n"
	}
	return "there is no such letter\n"
}
