package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// describeMessage records a message's .proto file and those that it imports, so that the message can be read without
// the program.
func describeMessage(t reflect.Type) (Type, error) {
	message := descriptorOf(t)
	files, err := messageEncoder.Marshal(&descriptorpb.FileDescriptorSet{File: addFile(nil, message.ParentFile())})
	return Type{Kind: kindMessage, Name: string(message.FullName()), Files: files}, err
}

func addFile(files []*descriptorpb.FileDescriptorProto, file protoreflect.FileDescriptor) []*descriptorpb.FileDescriptorProto {
	added := func(f *descriptorpb.FileDescriptorProto) bool { return f.GetName() == file.Path() }
	if file.IsPlaceholder() || slices.ContainsFunc(files, added) {
		return files
	}
	for i := range file.Imports().Len() {
		files = addFile(files, file.Imports().Get(i).FileDescriptor)
	}
	described := protodesc.ToFileDescriptorProto(file)
	described.Service, described.SourceCodeInfo = nil, nil
	return append(files, described)
}

// parsedFiles holds the *dynamicpb.Types of each [Type.Files], since a dump needs them for every row.
var parsedFiles sync.Map

// messageType returns the type of a message as it was recorded, and all the types of its files.
func (t Type) messageType() (protoreflect.MessageType, *dynamicpb.Types, error) {
	parsed, ok := parsedFiles.Load(string(t.Files))
	if !ok {
		var set descriptorpb.FileDescriptorSet
		if err := proto.Unmarshal(t.Files, &set); err != nil {
			return nil, nil, err
		}
		files, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(&set)
		if err != nil {
			return nil, nil, err
		}
		parsed, _ = parsedFiles.LoadOrStore(string(t.Files), dynamicpb.NewTypes(files))
	}
	types := parsed.(*dynamicpb.Types)
	message, err := types.FindMessageByName(protoreflect.FullName(t.Name))
	return message, types, err
}

// evolveMessage returns an error unless what was stored as one version of a message reads whole as the next.
func evolveMessage(old, next Type) error {
	if bytes.Equal(old.Files, next.Files) {
		return nil
	}
	var versions [2]protoreflect.MessageDescriptor
	for i, t := range []Type{old, next} {
		message, _, err := t.messageType()
		if err != nil {
			return fmt.Errorf("the descriptor of %s cannot be read: %w", t.Name, err)
		}
		versions[i] = message.Descriptor()
	}
	return comparedMessages{}.compare(versions[0], versions[1])
}

// comparedMessages holds the pairs of an old and a new message that are compared, or being compared.
type comparedMessages map[[2]protoreflect.FullName]bool

// compare matches fields by number, as the wire format does. Old rows keep the data of a field that is removed, so its
// number must be reserved from then on.
func (done comparedMessages) compare(old, next protoreflect.MessageDescriptor) error {
	pair := [2]protoreflect.FullName{old.FullName(), next.FullName()}
	if done[pair] {
		return nil
	}
	done[pair] = true
	for i := range next.Fields().Len() {
		if f := next.Fields().Get(i); old.ReservedRanges().Has(f.Number()) {
			return fmt.Errorf("the field %s has the number %d, which was reserved: give it a new one", f.FullName(), f.Number())
		}
	}
	for i := range old.Fields().Len() {
		was := old.Fields().Get(i)
		is := next.Fields().ByNumber(was.Number())
		switch {
		case is != nil:
			if err := done.compareFields(was, is); err != nil {
				return err
			}
		case !next.ReservedRanges().Has(was.Number()):
			return fmt.Errorf("the program's message lacks the stored field %s = %d: to keep its data, keep its number; "+
				"to discard the data, add `reserved %[2]d;`", was.FullName(), was.Number())
		}
	}
	return nil
}

// widerKinds has the kind that reads every value of another.
var widerKinds = map[protoreflect.Kind]protoreflect.Kind{
	protoreflect.Int32Kind:  protoreflect.Int64Kind,
	protoreflect.Uint32Kind: protoreflect.Uint64Kind,
	protoreflect.Sint32Kind: protoreflect.Sint64Kind,
}

func (done comparedMessages) compareFields(was, is protoreflect.FieldDescriptor) error {
	switch {
	case is.Kind() != was.Kind() && is.Kind() != widerKinds[was.Kind()], is.IsList() != was.IsList(), is.IsMap() != was.IsMap():
		return fmt.Errorf("the stored field %s = %d has changed its type: give the new type a field with a new number",
			was.FullName(), was.Number())
	case joinsOneof(was, is):
		return fmt.Errorf("the stored field %s = %d now shares a oneof with a field that a row may have too: give it a new number",
			was.FullName(), was.Number())
	case was.Message() != nil:
		return done.compare(was.Message(), is.Message())
	}
	return nil
}

// joinsOneof reports whether a field now excludes another that it did not.
func joinsOneof(was, is protoreflect.FieldDescriptor) bool {
	oneof := is.ContainingOneof()
	for i := 0; oneof != nil && i < oneof.Fields().Len(); i++ {
		other := was.ContainingMessage().Fields().ByNumber(oneof.Fields().Get(i).Number())
		if other != nil && other != was && (was.ContainingOneof() == nil || other.ContainingOneof() != was.ContainingOneof()) {
			return true
		}
	}
	return false
}
