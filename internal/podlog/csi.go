package podlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// DecodeCSI reads a logged request or response, in any encoding that csi-lib-utils has used. Stripped secrets are left
// out, and so are fields and enum names that the embedded CSI specification lacks.
func DecodeCSI(text string, into proto.Message) error {
	proto.Reset(into)
	text = strings.TrimSpace(text)
	var err error
	switch {
	case text == "":
		err = errors.New("it is empty")
	case text == "null" || strings.HasPrefix(text, "{"):
		err = decodeMembers([]byte(text), into.ProtoReflect(), 0)
	default:
		err = prototext.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(text), into)
	}
	if err != nil {
		return fmt.Errorf("the logged %s is unreadable: %w", into.ProtoReflect().Descriptor().Name(), err)
	}
	return nil
}

// maxDepth is far more than any CSI message nests.
const maxDepth = 32

// decodeMembers does not use protojson, which knows neither Go's wrappers for a oneof nor a timestamp as an object.
func decodeMembers(raw []byte, into protoreflect.Message, depth int) error {
	if depth > maxDepth {
		return errors.New("nested too deeply")
	}
	if raw[0] != '{' && into.Descriptor().ParentFile().Package() == "google.protobuf" {
		return protojson.Unmarshal(raw, into.Interface())
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(raw, &members); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		value := members[key]
		if string(value) == "null" || string(value) == `"***stripped***"` {
			continue
		}
		var err error
		if field, ok := findDescriptor(into.Descriptor().Fields(), key); ok {
			err = decodeField(value, into, field, depth+1)
		} else if _, ok := findDescriptor(into.Descriptor().Oneofs(), key); ok {
			err = decodeMembers(value, into, depth+1)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

// findDescriptor finds a descriptor by its name in snake or camel case.
func findDescriptor[D protoreflect.Descriptor](list interface {
	Len() int
	Get(int) D
}, key string) (found D, ok bool) {
	key = strings.ReplaceAll(key, "_", "")
	for i := range list.Len() {
		if strings.EqualFold(strings.ReplaceAll(string(list.Get(i).Name()), "_", ""), key) {
			return list.Get(i), true
		}
	}
	return found, false
}

func decodeField(raw []byte, into protoreflect.Message, field protoreflect.FieldDescriptor, depth int) error {
	switch {
	case field.IsMap():
		var members map[string]json.RawMessage
		if err := json.Unmarshal(raw, &members); err != nil {
			return err
		}
		if field.MapKey().Kind() != protoreflect.StringKind {
			return errors.New("CSI has no map with such keys")
		}
		target := into.Mutable(field).Map()
		for key, member := range members {
			value, err := decodeValue(member, target.NewValue(), field.MapValue(), depth)
			if err != nil {
				return err
			}
			target.Set(protoreflect.ValueOfString(key).MapKey(), value)
		}
	case field.IsList():
		var items []json.RawMessage
		if err := json.Unmarshal(raw, &items); err != nil {
			return err
		}
		target := into.Mutable(field).List()
		for _, item := range items {
			value, err := decodeValue(item, target.NewElement(), field, depth)
			if err != nil {
				return err
			}
			target.Append(value)
		}
	default:
		value, err := decodeValue(raw, into.NewField(field), field, depth)
		if err != nil {
			return err
		}
		into.Set(field, value)
	}
	return nil
}

func decodeValue(raw []byte, empty protoreflect.Value, field protoreflect.FieldDescriptor,
	depth int) (protoreflect.Value, error) {
	bare := strings.Trim(string(raw), `"`)
	switch field.Kind() {
	case protoreflect.MessageKind:
		return empty, decodeMembers(raw, empty.Message(), depth)
	case protoreflect.StringKind:
		var s string
		err := json.Unmarshal(raw, &s)
		return protoreflect.ValueOfString(s), err
	case protoreflect.BoolKind:
		b, err := strconv.ParseBool(bare)
		return protoreflect.ValueOfBool(b), err
	case protoreflect.EnumKind:
		if value := field.Enum().Values().ByName(protoreflect.Name(bare)); value != nil {
			return protoreflect.ValueOfEnum(value.Number()), nil
		}
		n, err := strconv.ParseInt(bare, 10, 32)
		if err != nil && raw[0] == '"' {
			return empty, nil
		}
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(n)), err
	case protoreflect.Int32Kind:
		n, err := strconv.ParseInt(bare, 10, 32)
		return protoreflect.ValueOfInt32(int32(n)), err
	case protoreflect.Int64Kind:
		n, err := strconv.ParseInt(bare, 10, 64)
		return protoreflect.ValueOfInt64(n), err
	default:
		return empty, fmt.Errorf("CSI has no field of type %s", field.Kind())
	}
}
