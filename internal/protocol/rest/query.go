package rest

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/httprule"
)

const (
	// MaxParameters bounds the parameters of a query and a form together, and the
	// values of a list in a path.
	MaxParameters = 10_000
	// MaxParameterDepth bounds the fields that a parameter's name passes through.
	MaxParameterDepth = 32
)

// A parameter is a field that a query names, as in "book.labels[genre]".
type parameter struct {
	path  httprule.FieldPath
	key   string
	keyed bool
}

// A slot is a place that only one parameter may fill.
type slot struct{ path, key string }

// setParameters gives a request the parameters of a form and then of a query.
func setParameters(request protoreflect.Message, b *httprule.Binding, form, query string) error {
	var room [4]protoreflect.FieldDescriptor
	filled, count := map[slot]bool{}, 0
	for _, text := range [...]string{form, query} {
		for pair := range strings.SplitSeq(text, "&") {
			if pair == "" {
				continue
			}
			count++
			if count > MaxParameters {
				return fmt.Errorf("query: there are more than %d parameters", MaxParameters)
			}
			name, value, err := splitPair(pair)
			if err == nil {
				err = setParameter(request, b, room[:0], filled, name, value)
			}
			if err != nil {
				return fmt.Errorf("query: parameter %.*q: %w", maxQuoted, name, err)
			}
		}
	}
	return nil
}

var errSemicolon = errors.New("a semicolon must be written as %3B, since proxies differ on whether it separates parameters")

// splitPair returns a name even with an error.
func splitPair(pair string) (name, value string, err error) {
	escapedName, escapedValue, _ := strings.Cut(pair, "=")
	if strings.IndexByte(pair, ';') >= 0 {
		return escapedName, "", errSemicolon
	}
	name, err = url.QueryUnescape(escapedName)
	if err != nil {
		return escapedName, "", err
	}
	value, err = url.QueryUnescape(escapedValue)
	return name, value, err
}

// setParameter passes over a name that is unknown, or whose field the path or the body sets.
func setParameter(request protoreflect.Message, b *httprule.Binding, room httprule.FieldPath, filled map[slot]bool, name, value string) error {
	p, err := findParameter(b.Method.Input(), room, name)
	if len(p.path) == 0 || b.Binds(p.path) {
		return nil
	}
	if err != nil {
		return err
	}
	if !p.path.Last().IsList() {
		place := slot{p.path.String(), p.key}
		if filled[place] {
			return errors.New("it is given twice, and takes one value")
		}
		filled[place] = true
	}
	return p.set(request, value)
}

// findParameter returns an empty path for an unknown name. With an error it returns
// the path as far as that goes.
func findParameter(message protoreflect.MessageDescriptor, room httprule.FieldPath, name string) (parameter, error) {
	p := parameter{path: room}
	if open := strings.LastIndexByte(name, '['); open >= 0 && strings.HasSuffix(name, "]") {
		name, p.key, p.keyed = name[:open], name[open+1:len(name)-1], true
	}
	for more := true; more; {
		if message == nil {
			return p, fmt.Errorf("field %s is not a single message", p.path.Last().Name())
		}
		if len(p.path) == MaxParameterDepth {
			return p, fmt.Errorf("it is more than %d fields deep", MaxParameterDepth)
		}
		var part string
		part, name, more = strings.Cut(name, ".")
		field := fieldNamed(message, part)
		if field == nil {
			return parameter{}, nil
		}
		p.path, message = append(p.path, field), httprule.SingleMessage(field)
	}
	return p, nil
}

// fieldNamed takes either spelling of a field's name.
func fieldNamed(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if field := message.Fields().ByName(protoreflect.Name(name)); field != nil {
		return field
	}
	if field := message.Fields().ByJSONName(name); field != nil {
		return field
	}
	return message.Fields().ByTextName(name) // A group also has the name of its type.
}

func (p *parameter) set(m protoreflect.Message, value string) error {
	var field protoreflect.FieldDescriptor
	for i := range p.path {
		if i > 0 {
			m = m.Mutable(field).Message()
		}
		field = fieldOf(m, p.path[i])
		if err := checkOneof(m, field); err != nil {
			return err
		}
	}
	switch {
	case p.keyed && field.IsMap():
		return setEntry(m, field, p.key, value)
	case p.keyed && isPairList(field):
		return appendPair(m, field, p.key, value)
	case p.keyed:
		return fmt.Errorf("field %s is not a map", field.Name())
	case field.IsMap():
		return fmt.Errorf("field %s is a map; write %[1]s[key]=value", field.Name())
	case field.IsList():
		return appendText(m, field, value)
	}
	return setText(m, field, value)
}

// checkOneof keeps a parameter from displacing another member of its oneof.
func checkOneof(m protoreflect.Message, field protoreflect.FieldDescriptor) error {
	oneof := field.ContainingOneof()
	if oneof == nil {
		return nil
	}
	if set := m.WhichOneof(oneof); set != nil && set != field {
		return fmt.Errorf("field %s of oneof %s is set already", set.Name(), oneof.Name())
	}
	return nil
}

func setEntry(m protoreflect.Message, field protoreflect.FieldDescriptor, keyText, valueText string) error {
	key, err := parseScalar(field.MapKey(), keyText)
	if err != nil {
		return err
	}
	entries := m.Mutable(field).Map()
	value, err := parseValue(field.MapValue(), valueText, entries.NewValue)
	if err != nil {
		return err
	}
	entries.Set(key.MapKey(), value)
	return nil
}

// isPairList reports whether a field is a list of messages that have only a key and a value.
func isPairList(field protoreflect.FieldDescriptor) bool {
	if !field.IsList() || field.Message() == nil {
		return false
	}
	fields := field.Message().Fields()
	key, value := fields.ByName("key"), fields.ByName("value")
	return fields.Len() == 2 && key != nil && value != nil &&
		key.Cardinality() != protoreflect.Repeated && value.Cardinality() != protoreflect.Repeated
}

func appendPair(m protoreflect.Message, field protoreflect.FieldDescriptor, key, value string) error {
	pair := m.Mutable(field).List().AppendMutable().Message()
	fields := pair.Descriptor().Fields()
	if err := setText(pair, fields.ByName("key"), key); err != nil {
		return err
	}
	return setText(pair, fields.ByName("value"), value)
}
