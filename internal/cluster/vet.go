package cluster

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tine/tine/state"
)

// Input is the sources of a program, which workers that share batches must see alike.
type Input interface {
	// Samples returns, for each source, references to some of its blocks.
	Samples(context.Context) [][][]byte
	// CheckSamples fetches another worker's, and names the source of one that it cannot.
	CheckSamples(context.Context, [][][]byte) (source string, _ error)
}

// Environment is what a worker sees of the world.
type Environment struct {
	Member Member
	Store  string
	// EpochHash is a hash of the store's epoch. It tells stores apart, however their URLs are spelt.
	EpochHash []byte
	// Samples is as [Input.Samples] returns it.
	Samples [][][]byte
}

// Vetting is what one [Vetter] asks of another.
type Vetting interface {
	Vet(ctx context.Context, leader Member) (Environment, error)
	Describe(context.Context) (Environment, error)
}

// Peers reaches the vetters of other workers.
type Peers interface {
	Vetting(Member) Vetting
}

// Vetter compares this worker with others. The registry only says that they are
// alive: each must also be in reach both ways, and see the same store and input.
type Vetter struct {
	Self  Member
	Peers Peers
	// View is [Membership.View].
	View func() (View, <-chan struct{})
	// Store says where the store is, and Head reads from it.
	Store    string
	Head     func(context.Context) (state.Head, error)
	Input    Input
	Patience time.Duration
}

// ErrCutOff is a leader that cannot read the store, although a follower can.
var ErrCutOff = errors.New("this worker cannot read the store, and another can")

// Check runs on the leader, and says why a worker cannot be given work. It also returns nil if the store is down,
// which is no fault of the worker's.
func (v *Vetter) Check(ctx context.Context, m Member) error {
	ctx, cancel := context.WithTimeout(ctx, 2*v.Patience)
	defer cancel()
	before, errBefore := v.hashEpoch(ctx)
	theirs, err := v.Peers.Vetting(m).Vet(ctx, v.Self)
	if errBefore != nil && err != nil && !errors.Is(err, ErrUnreached) {
		return nil
	}
	if err != nil {
		return err
	}
	after, errAfter := v.hashEpoch(ctx)
	switch {
	case errBefore != nil && errAfter != nil:
		return fmt.Errorf("%w: %w", ErrCutOff, errAfter)
	case errBefore != nil || errAfter != nil || !bytes.Equal(before, after):
		// There is no telling now. The worker checks the epoch again when it joins.
	case !bytes.Equal(theirs.EpochHash, after):
		return fmt.Errorf("%s has the store %s, which is not the leader's %s: "+
			"give every worker the same --state, with a host that is the same from each machine", m, theirs.Store, v.Store)
	}
	return v.compareInput(ctx, theirs)
}

// Vet answers the leader's [Vetter.Check], and calls the leader back. It does so only if the registry lists the
// caller, since that call carries this worker's credentials, and its answer names input to read.
func (v *Vetter) Vet(ctx context.Context, leader Member) (Environment, error) {
	if view, _ := v.View(); slices.Contains(view.Workers, leader) {
		theirs, err := v.Peers.Vetting(leader).Describe(ctx)
		if err != nil {
			return Environment{}, fmt.Errorf("%s cannot dial the leader: %w", v.Self, err)
		}
		if err := v.compareInput(ctx, theirs); err != nil {
			return Environment{}, err
		}
	}
	ours, err := v.Describe(ctx)
	if err == nil {
		ours.EpochHash, err = v.hashEpoch(ctx)
	}
	if err != nil {
		return Environment{}, fmt.Errorf("%s cannot read its store: %w", v.Self, err)
	}
	return ours, nil
}

// Describe says what this worker sees, apart from the epoch.
func (v *Vetter) Describe(ctx context.Context) (Environment, error) {
	return Environment{Member: v.Self, Store: v.Store, Samples: v.Input.Samples(ctx)}, nil
}

func (v *Vetter) hashEpoch(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, v.Patience/2)
	defer cancel()
	head, err := v.Head(ctx)
	sum := sha256.Sum256(Encode(head.Epoch))
	return sum[:], cmp.Or(err, ctx.Err())
}

func (v *Vetter) compareInput(ctx context.Context, theirs Environment) error {
	if theirs.Member.Build != v.Self.Build { // Its sources may be others.
		return nil
	}
	if source, err := v.Input.CheckSamples(ctx, theirs.Samples); err != nil {
		return fmt.Errorf("source %s: %s does not see the input that %s does: %w", source, v.Self, theirs.Member, err)
	}
	return nil
}
