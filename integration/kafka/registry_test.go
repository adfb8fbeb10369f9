package kafka_test

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/connect/kafka/registry"
	"github.com/tine/tine/drpc/drpcpb"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/trident"
	"github.com/tine/tine/trident/tridenttest"
)

// schemas is a registry, with a client of it.
type schemas struct {
	*srfake.Registry
	t        *testing.T
	client   *registry.Client
	requests atomic.Int64
	status   atomic.Int64 // If set, it is the answer to everything.
	subjects int
}

func newSchemas(t *testing.T, options ...srfake.Option) *schemas {
	s := &schemas{Registry: srfake.New(options...), t: t}
	t.Cleanup(s.Close)
	s.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		s.requests.Add(1)
		status := int(s.status.Load())
		if status != 0 {
			http.Error(w, "{}", status)
		}
		return status != 0
	})
	var err error
	s.client, err = registry.New(s.URL())
	must(t, err)
	return s
}

// add registers a schema in a subject of its own, and returns the start of its messages.
func (s *schemas) add(schema sr.Schema) []byte {
	s.t.Helper()
	s.subjects++
	id, _, err := s.RegisterSchema(fmt.Sprint("subject-", s.subjects), schema)
	must(s.t, err)
	return slices.Clip(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)))
}

func (s *schemas) avro(schema, data string) []byte {
	return append(s.add(sr.Schema{Schema: schema}), data...)
}

func wantKind[T any](t *testing.T, decode func([]byte) (T, error), message []byte, kind error, texts ...string) {
	t.Helper()
	_, err := decode(message)
	wantError(t, err, kind, texts...)
	if errors.Is(err, batch.ErrTransient) && errors.Is(err, batch.ErrBadRecord) {
		t.Fatalf("it has both kinds: %v", err)
	}
}

func decoded[T any](t *testing.T, decode func([]byte) (T, error), message []byte) T {
	t.Helper()
	value, err := decode(message)
	must(t, err)
	return value
}

func TestWaitsOutTheRegistryAndSetsBadRecordsAside(t *testing.T) {
	t.Parallel()
	s, b := newSchemas(t), kafkatest.Fake(t)
	in, out := b.NewTopic(t, 1), b.NewTopic(t, 1)
	for _, value := range [][]byte{s.avro(`"string"`, "\x02a"), []byte("plain"), {0, 0, 0, 0, 99, 0}, nil, s.avro(`"string"`, "\x02b")} {
		in.Produce(&kgo.Record{Value: value})
	}
	decode, letters := registry.AvroDecoder[string](s.client), tridenttest.NewSink[string]()
	r := newRig(t, func(top *trident.Topology, got batch.Sink[string]) {
		trident.From(top, "in", kafka.Source(in.URL, func(r kafka.Record) (string, error) { return decode(r.Value) })).To("out", got)
		trident.Map(top.DeadLetters(), func(l trident.DeadLetter) string { return l.Place }).To("letters", letters)
	})
	s.status.Store(http.StatusServiceUnavailable)
	r.start().awaitTrouble("schema registry", "HTTP 503")
	s.status.Store(0)
	same(t, r.await(2), "a", "b")
	r.catchUp()
	same(t, sorted(letters.Records()), in.Name+"/0:1", in.Name+"/0:2", in.Name+"/0:3")

	encode, err := registry.AvroEncoder[string](s.client, "out-value", `"string"`)
	must(t, err)
	r = newRig(t, func(top *trident.Topology, _ batch.Sink[string]) {
		trident.From(top, "in", tridenttest.NewFeed(upsert("k", "c"))).To("out", kafka.ChangeSink(out.URL, encodeText, encode))
	})
	s.status.Store(http.StatusUnauthorized)
	r.start().awaitTrouble("out-value", "HTTP 401")
	s.status.Store(0)
	r.catchUp()
	same(t, []string{decoded(t, decode, out.Records()[0].Value)}, "c")
}

func TestOnlyTheRegistrysOwnWordMakesAnIDUnknown(t *testing.T) {
	t.Parallel()
	s := newSchemas(t)
	decode, message := registry.AvroDecoder[int](s.client), s.avro(`"long"`, "\x02")
	encode, err := registry.AvroEncoder[int](s.client, "numbers", `"long"`)
	must(t, err)
	for _, status := range []int64{200, 401, 403, 404, 409, 422, 429, 500, 502, 503} {
		s.status.Store(status)
		wantKind(t, decode, message, batch.ErrTransient)
		_, err = encode(1)
		wantError(t, err, batch.ErrTransient, "numbers")
		for _, malformed := range []string{"", "\x00\x00\x00\x00", "\x01\x00\x00\x00\x01\x02", "\x00\xff\xff\xff\xff\x02"} {
			wantKind(t, decode, []byte(malformed), batch.ErrBadRecord, "a zero byte")
		}
	}
	s.status.Store(0)
	wantKind(t, decode, nil, batch.ErrBadRecord, "tombstone")
	wantKind(t, decode, []byte{0, 0, 0, 0, 2, 2}, batch.ErrBadRecord, "no schema 2")
	later := s.avro(`"int"`, "\x04")
	same(t, later, 0, 0, 0, 0, 2, 4)
	same(t, []int{decoded(t, decode, message), decoded(t, decode, later)}, 1, 2)
	wantKind(t, decode, s.add(sr.Schema{Schema: "{}", Type: sr.TypeJSON}), batch.ErrBadRecord, "JSON")

	unseen := s.avro(`{"type": "long", "doc": "unseen"}`, "\x02")
	s.Close()
	wantKind(t, decode, unseen, batch.ErrTransient, s.URL())
	same(t, []int{decoded(t, decode, message)}, 1)
}

func TestLogsInToTheRegistry(t *testing.T) {
	t.Parallel()
	s := newSchemas(t, srfake.WithAuth("Basic "+base64.StdEncoding.EncodeToString([]byte("ada:se/cret"))))
	message := s.avro(`"long"`, "\x02")
	decoder := func(login string, options ...sr.ClientOpt) func([]byte) (int, error) {
		client, err := registry.New(strings.Replace(s.URL(), "//", "//"+login, 1), options...)
		must(t, err)
		return registry.AvroDecoder[int](client)
	}
	decoded(t, decoder("ada:se%2Fcret@"), message)
	decoded(t, decoder("", sr.BasicAuth("ada", "se/cret")), message)
	_, refused := decoder("ada:secret@")(message)
	wantError(t, refused, batch.ErrTransient, "HTTP 40")
	_, wrong := registry.New("http://ada:12/secret@127.0.0.1:1")
	wantError(t, wrong, batch.ErrInvalid, "percent-encoded")
	if text := fmt.Sprint(refused, wrong); strings.Contains(text, "secret") {
		t.Fatalf("the password is in %s", text)
	}
}

func TestCachesABoundedNumberOfSchemas(t *testing.T) {
	t.Parallel()
	const kept = 1000
	s := newSchemas(t)
	decode := registry.AvroDecoder[int](s.client)
	var messages [][]byte
	for i := range kept + 50 {
		s.SeedSchema("many", i+1, i+1, sr.Schema{Schema: fmt.Sprintf(`{"type": "long", "doc": "%d"}`, i)})
		messages = append(messages, append(binary.BigEndian.AppendUint32([]byte{0}, uint32(i+1)), 2))
	}
	failures := func(messages [][]byte) (n int) {
		for _, message := range messages {
			if _, err := decode(message); err != nil {
				n++
			}
		}
		return n
	}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() { failures(messages[:kept]) })
	}
	group.Wait()
	same(t, []int64{s.requests.Load()}, kept)
	same(t, []int{failures(messages[kept:])}, 0)
	s.status.Store(http.StatusServiceUnavailable)
	same(t, []int{failures(messages)}, 50)
}

func TestWritesAndReadsProtobuf(t *testing.T) {
	t.Parallel()
	s := newSchemas(t)
	encode := registry.ProtobufEncoder[*drpcpb.LifecycleRequest](s.client, "requests-value")
	message, err := encode(&drpcpb.LifecycleRequest{Parallelism: 3})
	must(t, err)
	same(t, message, 0, 0, 0, 0, 2, 0, 8, 3)
	schema, _ := s.GetSchema("requests-value", 1)
	const imported = "drpc/drpcpb/drpc.proto"
	same(t, schema.References, sr.SchemaReference{Name: imported, Subject: imported, Version: 1})
	decode := registry.ProtobufDecoder[*drpcpb.LifecycleRequest](s.client)
	same(t, []int32{decoded(t, decode, message).GetParallelism()}, 3)

	// Only the first call asks the registry, and a schema that is there is not registered again.
	before := s.requests.Load()
	empty, err := encode(&drpcpb.LifecycleRequest{})
	must(t, err)
	decoded(t, decode, empty)
	same(t, []int64{s.requests.Load()}, before)
	must(t, s.SetMode("requests-value", sr.ModeReadOnly))
	_, err = registry.ProtobufEncoder[*drpcpb.LifecycleRequest](s.client, "requests-value")(nil)
	must(t, err)

	type nested = descriptorpb.DescriptorProto_ReservedRange
	inner, err := registry.ProtobufEncoder[*nested](s.client, "ranges-value")(&nested{Start: proto.Int32(7)})
	must(t, err)
	same(t, inner[5:], 4, 4, 2, 8, 7) // Two numbers, 2 and 1, in zigzag.
	same(t, []int32{decoded(t, registry.ProtobufDecoder[*nested](s.client), inner).GetStart()}, 7)
	wantKind(t, decode, inner, batch.ErrBadRecord, "DescriptorProto", "not a tine.drpc.v1.LifecycleRequest")
}

func TestReadsProtobufOfAnotherProducer(t *testing.T) {
	t.Parallel()
	s := newSchemas(t)
	header := s.add(sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = 'proto3'; // message No {
		option java_package = "message Nor {"; /* } */
		enum Kind { A = 0; }
		message Other { message Inner {} string message = 1 [json_name = '}}']; }
		message LifecycleRequest { int32 parallelism = 1; string added = 2; }`})
	decode := registry.ProtobufDecoder[*drpcpb.LifecycleRequest](s.client)
	same(t, []int32{decoded(t, decode, append(header, "\x02\x02\x08\x05\x12\x01a"...)).GetParallelism()}, 5)
	for data, want := range map[string]string{
		"\x00\x08\x05": "is a Other", "": "index", "\x02\x04": "index", "\x02\x01": "index", "\x01": "index", "\xfe\xff\x7f": "index",
		"\x02\x02\x08": "wire-format",
	} {
		wantKind(t, decode, append(header, data...), batch.ErrBadRecord, want)
	}
	wantKind(t, decode, s.avro(`"long"`, "\x00"), batch.ErrBadRecord, "AVRO")
	wantKind(t, decode, []byte{0, 0, 0, 0, 99, 0}, batch.ErrBadRecord, "no schema 99")
}
