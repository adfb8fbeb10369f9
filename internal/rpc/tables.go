package rpc

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/reads"
	"github.com/tine/tine/internal/rpc/clusterpb"
	"github.com/tine/tine/state"
)

// Tables implements [reads.Peers].
func (p Peers) Tables(m cluster.Member) reads.Tables {
	return tablesClient{clusterpb.NewTablesClient(p.Conn(m))}
}

type tablesClient struct{ client clusterpb.TablesClient }

type tablesService struct {
	clusterpb.UnimplementedTablesServer
	tables reads.Tables
}

// Get makes as many calls as it takes to keep each request small.
func (c tablesClient) Get(ctx context.Context, epoch batch.Epoch, l reads.LookUp) (values [][]byte, _ error) {
	size := 0
	for len(values) < len(l.Keys) {
		request := &clusterpb.GetRequest{
			Epoch: epochToProto(epoch), Table: tableToProto(l.Table), Txid: uint64(l.TxID), MostBytes: int64(l.MostBytes),
		}
		room := fragmentBytes
		for _, key := range l.Keys[len(values):] {
			if room <= 0 {
				break
			}
			request.Keys = append(request.Keys, key)
			room -= len(key) + 4
		}
		response, err := c.client.Get(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, value := range state.Rows(response.GetRows()).All() {
			values = append(values, value)
			size += len(value)
		}
		if err := l.Fits(size); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (s tablesService) Get(ctx context.Context, request *clusterpb.GetRequest) (*clusterpb.GetResponse, error) {
	values, err := s.tables.Get(ctx, epochFromProto(request.GetEpoch()), reads.LookUp{
		Table: tableFromProto(request.GetTable()), TxID: batch.TxID(request.GetTxid()),
		Keys: request.GetKeys(), MostBytes: int(request.GetMostBytes()),
	})
	var rows state.Rows
	for _, value := range values {
		rows.Set(nil, value)
	}
	return &clusterpb.GetResponse{Rows: rows}, err
}

func (c tablesClient) Changed(ctx context.Context, epoch batch.Epoch, table state.TableID, of cache.Range) (state.Page, error) {
	page, err := c.client.Changed(ctx, &clusterpb.ChangedRequest{
		Epoch: epochToProto(epoch), Table: tableToProto(table),
		Prefix: of.Prefix, From: of.From, End: of.End, Limit: int64(of.Limit),
		After: uint64(of.After), Txid: uint64(of.TxID),
	})
	return state.Page{Rows: page.GetRows(), Next: page.GetNext()}, err
}

func (s tablesService) Changed(ctx context.Context, request *clusterpb.ChangedRequest) (*clusterpb.Page, error) {
	page, err := s.tables.Changed(ctx, epochFromProto(request.GetEpoch()), tableFromProto(request.GetTable()), cache.Range{
		Prefix: request.GetPrefix(), From: request.GetFrom(), End: request.GetEnd(), Limit: int(request.GetLimit()),
		After: batch.TxID(request.GetAfter()), TxID: batch.TxID(request.GetTxid()),
	})
	return &clusterpb.Page{Rows: page.Rows, Next: page.Next}, err
}

func tableRequest(epoch batch.Epoch, table state.TableID, seen batch.TxID) *clusterpb.TableRequest {
	return &clusterpb.TableRequest{Epoch: epochToProto(epoch), Table: tableToProto(table), Seen: uint64(seen)}
}

func (c tablesClient) Scan(
	ctx context.Context, epoch batch.Epoch, table state.TableID, seen batch.TxID, visit func(key, value []byte) error,
) (txid batch.TxID, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.client.Scan(ctx, tableRequest(epoch, table, seen))
	if err != nil {
		return 0, err
	}
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return txid, nil
		}
		if err != nil {
			return 0, err
		}
		for _, rows := range part.GetRows() {
			if err := state.Rows(rows).Visit(visit); err != nil {
				return 0, err
			}
		}
		txid = batch.TxID(part.GetTxid())
	}
}

func (s tablesService) Scan(request *clusterpb.TableRequest, stream grpc.ServerStreamingServer[clusterpb.Rows]) error {
	var part state.Rows
	epoch, table := epochFromProto(request.GetEpoch()), tableFromProto(request.GetTable())
	txid, err := s.tables.Scan(stream.Context(), epoch, table, batch.TxID(request.GetSeen()), func(key, value []byte) error {
		part.Put(key, value)
		if len(part) < fragmentBytes {
			return nil
		}
		full := &clusterpb.Rows{Rows: [][]byte{part}}
		part = nil
		return stream.Send(full)
	})
	if err != nil {
		return err
	}
	return stream.Send(&clusterpb.Rows{Rows: [][]byte{part}, Txid: uint64(txid)})
}

func (c tablesClient) Watch(
	ctx context.Context, epoch batch.Epoch, table state.TableID, seen batch.TxID, yield func(reads.Commit) error,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.client.Watch(ctx, tableRequest(epoch, table, seen))
	if err != nil {
		return err
	}
	for {
		part, err := stream.Recv()
		if err != nil {
			return err
		}
		commit := reads.Commit{TxID: batch.TxID(part.GetTxid())}
		for _, rows := range part.GetRows() {
			commit.Rows = append(commit.Rows, rows)
		}
		if err := yield(commit); err != nil {
			return err
		}
	}
}

func (s tablesService) Watch(request *clusterpb.TableRequest, stream grpc.ServerStreamingServer[clusterpb.Rows]) error {
	epoch, table := epochFromProto(request.GetEpoch()), tableFromProto(request.GetTable())
	return s.tables.Watch(stream.Context(), epoch, table, batch.TxID(request.GetSeen()), func(c reads.Commit) error {
		part := &clusterpb.Rows{Txid: uint64(c.TxID)}
		for _, rows := range c.Rows {
			part.Rows = append(part.Rows, rows)
		}
		return stream.Send(part)
	})
}
