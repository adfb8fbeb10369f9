package rpc

import (
	"context"

	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/rpc/clusterpb"
)

// Vetting implements [cluster.Peers].
func (p Peers) Vetting(m cluster.Member) cluster.Vetting {
	return vettingClient{clusterpb.NewVettingClient(p.Conn(m))}
}

type vettingClient struct{ client clusterpb.VettingClient }

func (c vettingClient) Vet(ctx context.Context, leader cluster.Member) (cluster.Environment, error) {
	sent, err := c.client.Vet(ctx, memberToProto(leader))
	return environmentFromProto(sent), err
}

func (c vettingClient) Describe(ctx context.Context) (cluster.Environment, error) {
	sent, err := c.client.Describe(ctx, &clusterpb.Empty{})
	return environmentFromProto(sent), err
}

type vettingService struct {
	clusterpb.UnimplementedVettingServer
	vetter cluster.Vetting
}

func (s vettingService) Vet(ctx context.Context, leader *clusterpb.Member) (*clusterpb.Environment, error) {
	ours, err := s.vetter.Vet(ctx, memberFromProto(leader))
	return environmentToProto(ours), err
}

func (s vettingService) Describe(ctx context.Context, _ *clusterpb.Empty) (*clusterpb.Environment, error) {
	ours, err := s.vetter.Describe(ctx)
	return environmentToProto(ours), err
}

func environmentToProto(e cluster.Environment) *clusterpb.Environment {
	sent := &clusterpb.Environment{Member: memberToProto(e.Member), Store: []byte(e.Store), EpochHash: e.EpochHash}
	for _, refs := range e.Samples {
		sent.Samples = append(sent.Samples, &clusterpb.Samples{Refs: refs})
	}
	return sent
}

func environmentFromProto(sent *clusterpb.Environment) cluster.Environment {
	e := cluster.Environment{Member: memberFromProto(sent.GetMember()), Store: string(sent.GetStore()), EpochHash: sent.GetEpochHash()}
	for _, samples := range sent.GetSamples() {
		e.Samples = append(e.Samples, samples.GetRefs())
	}
	return e
}
