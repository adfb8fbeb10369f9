package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/state"
)

// world is what one worker sees.
type world struct {
	build    string
	epoch    uint64
	storeErr error
	files    []string
	unlisted bool // The registry does not list it.
	recovers bool // The epoch moves after each read.
	hidden   bool // No other can call it.
}

func (w *world) head(context.Context) (state.Head, error) {
	head := state.Head{Epoch: batch.Epoch{Count: 1, Token: w.epoch}}
	if w.recovers {
		w.epoch++
	}
	return head, w.storeErr
}

func (w *world) Samples(context.Context) [][][]byte {
	var refs [][]byte
	for _, name := range w.files {
		refs = append(refs, []byte(name))
	}
	return [][][]byte{refs}
}

func (w *world) CheckSamples(_ context.Context, samples [][][]byte) (string, error) {
	for _, ref := range samples[0] {
		if !slices.Contains(w.files, string(ref)) {
			return "logs", fmt.Errorf("no file %s", ref)
		}
	}
	return "", nil
}

// vetters reaches each worker by its ID.
type vetters map[string]cluster.Vetting

func (v vetters) Vetting(m cluster.Member) cluster.Vetting { return v[m.ID] }

type unreached struct{ cluster.Vetting }

func (unreached) Describe(context.Context) (cluster.Environment, error) {
	return cluster.Environment{}, cluster.ErrUnreached
}

func (w *world) serve(all vetters, id string, view *cluster.View) *cluster.Vetter {
	v := &cluster.Vetter{
		Self: cluster.Member{ID: id, Build: w.build}, Peers: all,
		Store: "store of " + id, Head: w.head, Input: w, Patience: time.Minute,
		View: func() (cluster.View, <-chan struct{}) { return *view, nil },
	}
	if !w.unlisted {
		view.Workers = append(view.Workers, v.Self)
	}
	all[id] = v
	if w.hidden {
		all[id] = unreached{}
	}
	return v
}

func TestVetting(t *testing.T) {
	file := []string{"x.log"}
	for name, c := range map[string]struct {
		leader, other world
		want          string
	}{
		"alike":                            {world{files: file}, world{files: file}, ""},
		"another store":                    {world{}, world{epoch: 7}, "has the store store of b, which is not the leader's"},
		"input that only the leader sees":  {world{files: file}, world{}, "source logs: worker b"},
		"input that only the other sees":   {world{}, world{files: file}, "source logs: worker a"},
		"another build has other input":    {world{files: file}, world{build: "new", files: []string{"y.log"}}, ""},
		"an unlisted caller is not called": {world{files: file, unlisted: true}, world{}, ""},
		"the epoch moves meanwhile":        {world{recovers: true}, world{}, ""},
		"the leader cannot be dialled":     {world{hidden: true}, world{}, "cannot dial the leader"},
		"the store is down for both":       {world{storeErr: errFault}, world{storeErr: errFault}, ""},
		"the store is down for the other":  {world{}, world{storeErr: errFault}, "cannot read its store: a fault"},
		"the store is down for the leader": {world{storeErr: errFault}, world{}, cluster.ErrCutOff.Error()},
	} {
		t.Run(name, func(t *testing.T) {
			var view cluster.View
			all := vetters{}
			a := c.leader.serve(all, "a", &view)
			b := c.other.serve(all, "b", &view)
			err := a.Check(t.Context(), b.Self)
			if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}
