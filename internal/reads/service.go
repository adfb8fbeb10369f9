package reads

import (
	"context"

	"google.golang.org/grpc"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/cache"
	"github.com/tine/tine/internal/cluster"
	"github.com/tine/tine/internal/cluster/clusterpb"
	"github.com/tine/tine/state"
)

// Service returns the gRPC service at which this worker answers the reads of others.
func (r *Reader) Service() clusterpb.TablesServer { return service{reader: r} }

type service struct {
	clusterpb.UnimplementedTablesServer
	reader *Reader
}

func (s service) view(epoch *clusterpb.Epoch) (*View, error) {
	return s.reader.cfg.Views.In(cluster.EpochFromProto(epoch))
}

func (s service) Get(ctx context.Context, request *clusterpb.GetRequest) (*clusterpb.GetResponse, error) {
	v, err := s.view(request.GetEpoch())
	if err != nil {
		return nil, err
	}
	l := lookUp{cluster.TableFromProto(request.GetTable()), batch.TxID(request.GetTxid()), request.GetKeys(), int(request.GetMostBytes())}
	values := make([][]byte, len(l.Keys))
	if v.Cache.Table(l.Table) != nil { // A standby may ask for a table that is yet to be.
		unpin, err := v.Cache.PinAt(l.TxID)
		if err != nil {
			return nil, err
		}
		defer unpin()
		if values, err = v.lookUpHere(ctx, l); err != nil {
			return nil, err
		}
	}
	var rows state.Rows
	for _, value := range values {
		rows.Set(nil, value)
	}
	return &clusterpb.GetResponse{Rows: rows}, nil
}

func (s service) Changed(_ context.Context, request *clusterpb.ChangedRequest) (*clusterpb.Page, error) {
	v, err := s.view(request.GetEpoch())
	if err != nil {
		return nil, err
	}
	table := v.Cache.Table(cluster.TableFromProto(request.GetTable()))
	if table == nil { // As in Get.
		return &clusterpb.Page{}, nil
	}
	page, err := table.Changed(cache.Range{
		Prefix: request.GetPrefix(), From: request.GetFrom(), End: request.GetEnd(), Limit: int(request.GetLimit()),
		After: batch.TxID(request.GetAfter()), TxID: batch.TxID(request.GetTxid()),
	})
	return &clusterpb.Page{Rows: page.Rows, Next: page.Next}, err
}

// scanBytes is the size of a part of a scan.
const scanBytes = 256 << 10

func (s service) Scan(request *clusterpb.TableRequest, stream grpc.ServerStreamingServer[clusterpb.Rows]) error {
	v, err := s.view(request.GetEpoch())
	if err != nil {
		return err
	}
	var part state.Rows
	table := cluster.TableFromProto(request.GetTable())
	seen := batch.TxID(request.GetSeen())
	txid, err := s.reader.scan(stream.Context(), v, table, seen, func(key, value []byte) error {
		part.Put(key, value)
		if len(part) < scanBytes {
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

func (s service) Watch(request *clusterpb.TableRequest, stream grpc.ServerStreamingServer[clusterpb.Rows]) error {
	v, err := s.view(request.GetEpoch())
	if err != nil {
		return err
	}
	table := cluster.TableFromProto(request.GetTable())
	seen := batch.TxID(request.GetSeen())
	return s.reader.watch(stream.Context(), v, table, seen, func(c Commit) error {
		part := &clusterpb.Rows{Txid: uint64(c.TxID)}
		for _, rows := range c.Rows {
			part.Rows = append(part.Rows, rows)
		}
		return stream.Send(part)
	})
}
