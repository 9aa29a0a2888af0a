package expect

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/godwit/godwit/cmd/internal/load/payload"
)

// Vars is saved variables, for expressions and for templates. The zero value
// is empty.
type Vars struct {
	values map[string]ref.Val
	plain  map[string]any
}

// Plain returns the variables as protobuf JSON spells them, for templates.
func (v *Vars) Plain() map[string]any { return v.plain }

// Reset makes v a copy of other.
func (v *Vars) Reset(other *Vars) {
	v.allocate()
	clear(v.values)
	clear(v.plain)
	maps.Copy(v.values, other.values)
	maps.Copy(v.plain, other.plain)
}

func (v *Vars) allocate() {
	if v.values == nil {
		v.values, v.plain = map[string]ref.Val{}, map[string]any{}
	}
}

func (v *Vars) set(name string, value ref.Val, codec *payload.Codec) error {
	plain, err := plainValue(value, codec)
	if err != nil {
		return err
	}
	v.allocate()
	v.values[name], v.plain[name] = value, plain
	return nil
}

func plainValue(value ref.Val, codec *payload.Codec) (any, error) {
	switch v := value.(type) {
	case types.String, types.Int, types.Uint, types.Bool:
		return v.Value(), nil
	case types.Double:
		return plainDouble(float64(v)), nil
	case types.Null:
		return nil, nil
	case types.Bytes:
		return base64.StdEncoding.EncodeToString(v), nil
	case types.Timestamp:
		return v.UTC().Format(time.RFC3339Nano), nil
	case types.Duration:
		return plainMessage(durationpb.New(v.Duration), codec)
	case traits.Lister:
		list := []any{}
		for items := v.Iterator(); items.HasNext() == types.True; {
			item, err := plainValue(items.Next(), codec)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	case traits.Mapper:
		object := map[string]any{}
		for keys := v.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			member, err := plainValue(v.Get(key), codec)
			if err != nil {
				return nil, err
			}
			object[fmt.Sprint(key.Value())] = member
		}
		return object, nil
	}
	message, ok := value.Value().(proto.Message)
	if !ok {
		return nil, fmt.Errorf("a value of type %s cannot be saved", value.Type().TypeName())
	}
	return plainMessage(message, codec)
}

// plainDouble gives text in place of the values that JSON has no number for.
func plainDouble(number float64) any {
	switch {
	case math.IsNaN(number):
		return "NaN"
	case math.IsInf(number, 1):
		return "Infinity"
	case math.IsInf(number, -1):
		return "-Infinity"
	}
	return number
}

func plainMessage(message proto.Message, codec *payload.Codec) (any, error) {
	text, err := protojson.MarshalOptions{Resolver: codec.Types, UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var plain any
	err = decoder.Decode(&plain)
	return plain, err
}
