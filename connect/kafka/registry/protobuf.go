package registry

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"text/scanner"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// ProtobufDecoder returns a function that reads a message into a new M, which is a pointer to a generated type.
//
// Protobuf would read most messages as any type, with no error. So one whose schema gives it another name than M's
// is a bad record. Of a nested message, only its depth and the name of the outermost one are compared.
func ProtobufDecoder[M proto.Message](c *Client) func(message []byte) (M, error) {
	kind := typeOf[M]()
	own := indexOf(kind.Descriptor())
	outermost := string(kind.Descriptor().ParentFile().Messages().Get(own[0]).Name())
	return decoder(c, sr.TypeProtobuf, func(_ context.Context, schema sr.Schema) (decodeFunc[M], error) {
		names := messageNames(schema.Schema)
		return func(data []byte) (none M, _ error) {
			index, data, err := new(sr.ConfluentHeader).DecodeIndex(data, 0)
			switch {
			case err != nil || index[0] < 0 || index[0] >= len(names):
				return none, errors.New("the index after the ID is none of its messages")
			case names[index[0]] != outermost || len(index) != len(own):
				return none, fmt.Errorf("the message is a %s or a part of one, and not a %s", names[index[0]], kind.Descriptor().FullName())
			}
			message := kind.New().Interface()
			return message.(M), proto.Unmarshal(data, message)
		}, nil
	})
}

// ProtobufEncoder returns a function that writes an M, which is a pointer to a generated type. The first call
// looks M's file up in a subject, usually TOPIC-value or TOPIC-key, and registers it if it is not there. Each
// file that it imports has its path for a subject, apart from Google's well-known types.
func ProtobufEncoder[M proto.Message](c *Client, subject string) func(M) ([]byte, error) {
	descriptor := typeOf[M]().Descriptor()
	register := func(ctx context.Context, subject string) (sr.SubjectSchema, error) {
		return c.registerFile(ctx, subject, descriptor.ParentFile(), map[string]int{})
	}
	return encoder(subject, indexOf(descriptor), register, func(message M) ([]byte, error) {
		return proto.MarshalOptions{Deterministic: true}.Marshal(message) // Equal keys must have equal bytes.
	})
}

func typeOf[M proto.Message]() protoreflect.MessageType {
	var none M
	return none.ProtoReflect().Type()
}

// indexOf returns a message's number in its file, after those of the messages around it.
func indexOf(message protoreflect.Descriptor) []int {
	if outer, nested := message.Parent().(protoreflect.MessageDescriptor); nested {
		return append(indexOf(outer), message.Index())
	}
	return []int{message.Index()}
}

// registerFile sends a descriptor in base64, as Confluent's Python client does, since a program does not have
// the text. versions holds those of the imports that are done.
func (c *Client) registerFile(
	ctx context.Context, subject string, file protoreflect.FileDescriptor, versions map[string]int,
) (none sr.SubjectSchema, _ error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(file))
	if err != nil {
		return none, err
	}
	schema := sr.Schema{Schema: base64.StdEncoding.EncodeToString(data), Type: sr.TypeProtobuf}
	for i := range file.Imports().Len() {
		imported := file.Imports().Get(i)
		path := imported.Path()
		if strings.HasPrefix(path, "google/protobuf/") {
			continue
		}
		if _, done := versions[path]; !done {
			found, err := c.registerFile(ctx, path, imported.FileDescriptor, versions)
			if err != nil {
				return none, err
			}
			versions[path] = found.Version
		}
		schema.References = append(schema.References, sr.SchemaReference{Name: path, Subject: path, Version: versions[path]})
	}
	return c.register(ctx, subject, schema)
}

// messageNames lists the outermost messages of a schema. That is a .proto file, or from some registries a descriptor in base64.
func messageNames(schema string) (names []string) {
	var file descriptorpb.FileDescriptorProto
	if data, err := base64.StdEncoding.DecodeString(schema); err == nil && proto.Unmarshal(data, &file) == nil {
		for _, message := range file.GetMessageType() {
			names = append(names, message.GetName())
		}
		return names
	}
	// Go's comments and strings are near enough. A string in single quotes is a wrong character, and still one token.
	s := new(scanner.Scanner).Init(strings.NewReader(schema))
	s.Error = func(*scanner.Scanner, string) {}
	depth, beforeLast, last := 0, "", ""
	for token := s.Scan(); token != scanner.EOF; token = s.Scan() {
		switch token {
		case '{':
			if depth == 0 && beforeLast == "message" {
				names = append(names, last)
			}
			depth++
		case '}':
			depth--
		}
		beforeLast, last = last, s.TokenText()
	}
	return names
}
