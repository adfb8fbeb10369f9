package codec_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/typepb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/codec"
	"github.com/tine/tine/ops"
)

type (
	span     = durationpb.Duration
	promoted struct{ Inner *span }
	parcel   struct {
		promoted
		One    *span            `json:"one,omitempty"`
		List   []*span          `json:"list,omitempty"`
		Map    map[int]*span    `json:"map"`
		Array  [2]*span         `json:"array"`
		Behind *[]*span         `json:"behind"`
		Kids   []parcel         `json:"kids,omitzero"`
		At     time.Time        `json:"at,omitzero"`
		Plain  map[string][]int `json:"plain"`
	}
)

func seconds(n int64) *span { return &span{Seconds: n} }

func stored[V any](t *testing.T, value V) []byte {
	t.Helper()
	data, err := codecOf[V](t).Append(nil, &value)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// shown tells nil from empty, which proto.Equal does only at the top.
func (p parcel) shown() string {
	text := fmt.Sprintln(p.Inner, p.One, p.List, p.List == nil, p.Map, p.Map == nil, p.Array, p.At, p.At.Location(), p.Plain, p.Kids == nil)
	if p.Behind != nil {
		text += fmt.Sprint(*p.Behind, *p.Behind == nil)
	}
	for _, kid := range p.Kids {
		text += kid.shown()
	}
	return text
}

func TestMessagesComeBackAsTheyWere(t *testing.T) {
	unknown := seconds(1)
	unknown.ProtoReflect().SetUnknown([]byte{0x78, 1})
	for _, message := range []*span{nil, {}, seconds(3), unknown} {
		if back := throughCodec(t, message); !proto.Equal(back, message) || (back == nil) != (message == nil) {
			t.Errorf("%v came back as %v", message, back)
		}
	}
	if partial := new(descriptorpb.UninterpretedOption_NamePart); !proto.Equal(throughCodec(t, partial), partial) {
		t.Error("a message that lacks required fields has changed")
	}
	full := parcel{
		promoted: promoted{seconds(1)}, One: &span{}, List: []*span{nil, {}, seconds(2)}, Map: map[int]*span{1: nil, 2: {}, 3: seconds(3)},
		Array: [2]*span{nil, seconds(4)}, Behind: &[]*span{seconds(5)}, At: time.Unix(9, 0).In(time.FixedZone("X", 3600)),
		Plain: map[string][]int{"a": {1}},
	}
	empty := parcel{List: []*span{}, Map: map[int]*span{}, Behind: new([]*span), Kids: []parcel{}}
	for _, p := range []parcel{{}, full, empty, {Kids: []parcel{full, empty, {Kids: []parcel{full}}}}} {
		if back := throughCodec(t, p); back.shown() != p.shown() {
			t.Errorf("%s came back as\n%s", p.shown(), back.shown())
		}
	}
}

func TestEqualMessagesHaveEqualBytes(t *testing.T) {
	build := func() map[string]*structpb.Struct {
		all := map[string]*structpb.Struct{}
		for i := range 20 {
			s := &structpb.Struct{Fields: map[string]*structpb.Value{}}
			for j := range 20 {
				s.Fields[fmt.Sprint(j)] = structpb.NewNumberValue(float64(j))
			}
			all[fmt.Sprint(i)] = s
		}
		return all
	}
	if !bytes.Equal(stored(t, build()), stored(t, build())) {
		t.Error("the bytes differ")
	}
	if got := fmt.Sprintf("%x", stored(t, ops.Upsert(seconds(1)))); got != "a3636e6577420801676861735f6e6577f5676861735f6f6c64f4" {
		t.Errorf("the stored form has changed to %s", got)
	}
}

func TestMessagesThatCannotBeStored(t *testing.T) {
	_, byValue := codec.New[[]span]()
	_, embedded := codec.New[struct{ span }]()
	for _, err := range []error{byValue, embedded} {
		if !errors.Is(err, batch.ErrInvalid) || !strings.Contains(err.Error(), "use *durationpb.Duration") {
			t.Errorf("got %v", err)
		}
	}
	cycle := &structpb.Struct{}
	list := structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{structpb.NewStructValue(cycle)}})
	cycle.Fields = map[string]*structpb.Value{"self": list}
	for _, value := range []*structpb.Value{list, structpb.NewStringValue("\xff")} {
		if _, err := codecOf[*structpb.Value](t).Append(nil, &value); !errors.Is(err, batch.ErrBadRecord) {
			t.Errorf("got %v", err)
		}
	}
	for _, damaged := range []string{"", "\x41\x08", "\x01", "\x40\x40"} {
		if err := codecOf[*span](t).Decode([]byte(damaged), new(*span)); !errors.Is(err, batch.ErrCorrupt) {
			t.Errorf("%q gave %v", damaged, err)
		}
	}
}

func TestMessagesHaveOneFormInJSON(t *testing.T) {
	type node struct {
		Field *typepb.Field    `json:"field"`
		Kids  map[string]*node `json:"kids"`
	}
	value := node{Kids: map[string]*node{"a": {Field: &typepb.Field{Kind: typepb.Field_TYPE_BOOL, TypeUrl: "<u>"}}}}
	const want = `{"field":null,"kids":{"a":{"field":{"kind":"TYPE_BOOL","type_url":"<u>"},"kids":null}}}`
	if got, err := codecOf[node](t).Schema().JSON(stored(t, value)); string(got) != want {
		t.Errorf("a dump has %s, %v", got, err)
	}
	if got, err := codec.ToJSON(&value); string(got) != want {
		t.Errorf("a result has %s, %v", got, err)
	}
	var back node
	if err := codec.FromJSON([]byte(want), &back); err != nil || !bytes.Equal(stored(t, back), stored(t, value)) {
		t.Errorf("it was read as %v, %v", back, err)
	}
	foreign := &anypb.Any{TypeUrl: "a/b"}
	if got, err := codecOf[*anypb.Any](t).Schema().JSON(stored(t, foreign)); string(got) != `"CgNhL2I="` {
		t.Errorf("a message with no JSON form is %s, %v", got, err)
	}
}

func TestAStructGainsAMessage(t *testing.T) {
	type before struct {
		N int `cbor:"1,keyasint"`
	}
	type after struct {
		before
		Span *span
	}
	var got after
	_, err := codecOf[before](t).Schema().Evolve(codecOf[after](t).Schema())
	if err = errors.Join(err, codecOf[after](t).Decode(stored(t, before{7}), &got)); err != nil || got != (after{before: before{7}}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestMessagesEvolveByNumber(t *testing.T) {
	type message = descriptorpb.DescriptorProto
	// Each edit is of typepb.Field, within typepb.Type. Its third field is "int32 number = 3".
	schema := func(edit func(*message)) codec.Schema {
		s := codecOf[*typepb.Type](t).Schema()
		var set descriptorpb.FileDescriptorSet
		err := proto.Unmarshal(s.Type.Files, &set)
		edit(set.File[len(set.File)-1].MessageType[1])
		files, marshalErr := proto.Marshal(&set)
		if err := errors.Join(err, marshalErr); err != nil {
			t.Fatal(err)
		}
		s.Type.Files = files
		return s
	}
	same := func(*message) {}
	remove := func(m *message) { m.Field = append(m.Field[:2], m.Field[3:]...) }
	reserve := func(m *message) {
		remove(m)
		m.ReservedRange = []*descriptorpb.DescriptorProto_ReservedRange{{Start: new(int32(3)), End: new(int32(4))}}
	}
	widen := func(m *message) { m.Field[2].Type = descriptorpb.FieldDescriptorProto_TYPE_INT64.Enum() }
	oneof := func(m *message) {
		m.OneofDecl = []*descriptorpb.OneofDescriptorProto{{Name: new("either")}}
		m.Field[2].OneofIndex, m.Field[3].OneofIndex = new(int32(0)), new(int32(0))
	}
	for i, c := range []struct {
		old, next func(*message)
		refusal   string
	}{
		{remove, same, ""},
		{same, reserve, ""},
		{same, widen, ""},
		{oneof, same, ""},
		{same, func(m *message) { m.Field[2].Name = new("count") }, ""},
		{same, remove, "add `reserved 3;`"},
		{reserve, same, "was reserved"},
		{widen, same, "google.protobuf.Field.number = 3 has changed its type"},
		{same, func(m *message) { m.Field[2].Label = descriptorpb.FieldDescriptorProto_LABEL_REPEATED.Enum() }, "changed its type"},
		{same, oneof, "shares a oneof"},
	} {
		_, err := schema(c.old).Evolve(schema(c.next))
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("case %d gave %v, want %q", i, err, c.refusal)
		}
	}
	if _, err := codecOf[*span](t).Schema().Evolve(codecOf[*wrapperspb.Int64Value](t).Schema()); !errors.Is(err, codec.ErrRetyped) {
		t.Errorf("another message gave %v", err)
	}
}
