package trident

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/operator"
	"github.com/tine/tine/internal/text"
	"github.com/tine/tine/query"
)

func answer[R any](txid batch.TxID, result R) (query.Answer, error) {
	encoded, err := text.JSON(result)
	return jsonAnswer(txid, encoded, err)
}

func jsonAnswer(txid batch.TxID, encoded json.RawMessage, err error) (query.Answer, error) {
	if err != nil {
		return query.Answer{}, fmt.Errorf("the result cannot be sent as JSON: %w", err)
	}
	return query.Answer{TxID: txid, Result: encoded}, nil
}

// mostReply is the most bytes in a list of rows or values.
const mostReply = batch.MaxValueSize

// servedQuery is the [servable] of a query.
type servedQuery struct {
	*queryPlan
	argumentForm string
	parse        func(string) (operator.Record, error)
	// encode returns the JSON of a row.
	encode func(operator.Record) (json.RawMessage, error)
}

//go:noinline
func serveQuery[A, R any](plan *queryPlan) servable {
	return &servedQuery{plan, text.Form[A](), parse[A], func(row operator.Record) (json.RawMessage, error) { return text.JSON(*(*R)(row)) }}
}

func parse[T any](s string) (operator.Record, error) {
	value, err := text.Parse[T](s)
	return operator.Record(&value), err
}

func (q *servedQuery) form() string   { return q.argumentForm }
func (q *servedQuery) windowed() bool { return false }

func (q *servedQuery) admit(ctx context.Context, h *Handle, r query.Request) (operator.Record, error) {
	arg, err := q.parse(r.Args)
	if err != nil {
		return nil, err
	}
	return arg, h.awaitRequest(ctx, r)
}

func (q *servedQuery) ask(ctx context.Context, h *Handle, r query.Request) (query.Answer, error) {
	arg, err := q.admit(ctx, h, r)
	if err != nil {
		return query.Answer{}, err
	}
	txid, rows, err := q.call(ctx, h, arg)
	if err != nil {
		return query.Answer{}, err
	}
	return q.answer(txid, rows)
}

func (q *servedQuery) follow(ctx context.Context, h *Handle, r query.Request, yield func(query.Answer) bool) error {
	arg, err := q.admit(ctx, h, r)
	if err != nil {
		return err
	}
	var unsent error
	err = q.watch(ctx, h, arg, func(txid batch.TxID, rows operator.Records) bool {
		var a query.Answer
		a, unsent = q.answer(txid, rows)
		return unsent == nil && yield(a)
	})
	return cmp.Or(unsent, err)
}

func (q *servedQuery) answer(txid batch.TxID, rows operator.Records) (query.Answer, error) {
	switch {
	case q.single && rows.Len() == 0:
		return query.Answer{TxID: txid, Result: json.RawMessage("null")}, nil
	case q.single:
		encoded, err := q.encode(rows.At(0))
		return jsonAnswer(txid, encoded, err)
	}
	return listAnswer(txid, rows.Len(), func(i int) (json.RawMessage, error) {
		row, err := q.encode(rows.At(i))
		_, err = jsonAnswer(txid, row, err)
		return row, err
	})
}

// listAnswer encodes a row at a time, since only its JSON shows the size of a list.
func listAnswer(txid batch.TxID, rows int, encode func(int) (json.RawMessage, error)) (query.Answer, error) {
	list := []byte{'['}
	for i := range rows {
		row, err := encode(i)
		if err != nil {
			return query.Answer{}, err
		}
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, row...)
		if len(list) > mostReply {
			return query.Answer{}, batch.Errorf(batch.ErrTooLarge,
				"the result is over the limit of %d MiB: have the query aggregate, or ask for less", mostReply>>20)
		}
	}
	return query.Answer{TxID: txid, Result: append(list, ']')}, nil
}

// servedTable is the [servable] of a table.
type servedTable struct {
	*storedTable
	keyForm string
	zeroKey operator.Record
	parse   func(string) (operator.Record, error)
	// answerValues and answerRows decode what is stored, and answer with its JSON.
	answerValues func(batch.TxID, [][]byte) (query.Answer, error)
	answerRows   func(batch.TxID, []storedRow) (query.Answer, error)
}

//go:noinline
func serveTable[K comparable, V any](t Table[K, V]) servable {
	served := &servedTable{storedTable: t.reader, keyForm: text.Form[K](), zeroKey: operator.Record(new(K)), parse: parse[K]}
	served.answerValues = func(txid batch.TxID, stored [][]byte) (query.Answer, error) {
		values := make([]*V, len(stored))
		for i, encoded := range stored {
			if encoded == nil {
				continue
			}
			values[i] = new(V)
			if err := t.stored.Values.Decode(encoded, values[i]); err != nil {
				return query.Answer{}, err
			}
		}
		return answer(txid, values)
	}
	served.answerRows = func(txid batch.TxID, stored []storedRow) (query.Answer, error) {
		changes, err := decodeChanges[K, V](t.reader, stored)
		if err != nil {
			return query.Answer{}, err
		}
		rows := make([]text.Row[K, V], len(changes))
		for i, change := range changes {
			rows[i] = text.NewRow(t.stored.Keys, change)
		}
		return answer(txid, rows)
	}
	return served
}

func (t *servedTable) form() string   { return t.keyForm }
func (t *servedTable) windowed() bool { return text.HasWindow(t.keys.Schema()) }

func (t *servedTable) ask(ctx context.Context, h *Handle, r query.Request) (query.Answer, error) {
	if r.Op == query.Get {
		return t.askKeys(ctx, h, r)
	}
	return t.askPage(ctx, h, r)
}

func checkKeyCount(r query.Request) error {
	if len(r.Keys) > query.MaxLimit {
		return batch.Errorf(batch.ErrTooLarge, "%d keys are over the limit of %d for one request", len(r.Keys), query.MaxLimit)
	}
	return nil
}

func (t *servedTable) askKeys(ctx context.Context, h *Handle, r query.Request) (_ query.Answer, err error) {
	if err := checkKeyCount(r); err != nil {
		return query.Answer{}, err
	}
	keys := make([]operator.Record, len(r.Keys))
	for i, key := range r.Keys {
		if keys[i], err = t.parse(key); err != nil {
			return query.Answer{}, err
		}
	}
	if err := h.awaitRequest(ctx, r); err != nil {
		return query.Answer{}, err
	}
	txid, stored, err := t.get(ctx, h, len(keys), func(i int) operator.Record { return keys[i] }, mostReply)
	if err != nil {
		return query.Answer{}, err
	}
	return t.answerValues(txid, stored)
}

func (t *servedTable) askPage(ctx context.Context, h *Handle, r query.Request) (_ query.Answer, err error) {
	asked := r.Range
	of := query.Range[operator.Record]{
		Prefix: t.zeroKey, Fields: asked.Fields, Since: asked.Since, Until: asked.Until, From: asked.From, Limit: asked.Limit,
	}
	if asked.Prefix != "" {
		if of.Prefix, err = t.parse(asked.Prefix); err != nil {
			return query.Answer{}, err
		}
		of.Fields = cmp.Or(of.Fields, text.Fields(asked.Prefix, t.keys.Schema()))
	}
	if err := h.awaitRequest(ctx, r); err != nil {
		return query.Answer{}, err
	}
	page, err := t.page(ctx, h, of)
	if err != nil {
		return query.Answer{}, err
	}
	a, err := t.answerRows(page.txid, page.rows)
	a.Next = page.next
	return a, err
}

func (t *servedTable) follow(ctx context.Context, h *Handle, r query.Request, yield func(query.Answer) bool) error {
	if err := h.awaitRequest(ctx, r); err != nil {
		return err
	}
	return t.watch(ctx, h, func(txid batch.TxID, rows []storedRow, more bool) error {
		a, err := t.answerRows(txid, rows)
		a.More = more
		if err == nil && !yield(a) {
			return errEnough
		}
		return err
	})
}
