package schema

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Describe returns d in the style of a .proto file, without options. A method
// is followed by the types of its request and reply and those they use.
func Describe(d protoreflect.Descriptor) string {
	p := printer{printed: map[protoreflect.FullName]bool{}}
	p.queue = append(p.queue, d)
	for i := 0; i < len(p.queue); i++ {
		if i > 0 {
			p.WriteByte('\n')
		}
		p.declaration(p.queue[i])
	}
	return p.String()
}

type printer struct {
	strings.Builder
	queue   []protoreflect.Descriptor
	printed map[protoreflect.FullName]bool
}

// use queues a type, unless it is a well-known one, and returns its name.
func (p *printer) use(d protoreflect.Descriptor) string {
	if name := d.FullName(); !p.printed[name] && name.Parent() != "google.protobuf" {
		p.printed[name] = true
		p.queue = append(p.queue, d)
	}
	return string(d.FullName())
}

func (p *printer) line(d protoreflect.Descriptor, indent, format string, args ...any) {
	if file := d.ParentFile(); file != nil {
		for comment := range strings.Lines(file.SourceLocations().ByDescriptor(d).LeadingComments) {
			fmt.Fprintf(p, "%s//%s\n", indent, strings.TrimRight(comment, " \n"))
		}
	}
	fmt.Fprintf(p, indent+format+"\n", args...)
}

func (p *printer) declaration(d protoreflect.Descriptor) {
	p.printed[d.FullName()] = true
	if d.IsPlaceholder() {
		fmt.Fprintf(p, "// The server does not supply the definition of %s.\n", d.FullName())
		return
	}
	switch d := d.(type) {
	case protoreflect.ServiceDescriptor:
		p.line(d, "", "service %s {", d.FullName())
		for i := range d.Methods().Len() {
			p.method(d.Methods().Get(i), "  ")
		}
		p.WriteString("}\n")
	case protoreflect.MethodDescriptor:
		p.method(d, "")
		p.use(d.Input())
		p.use(d.Output())
	case protoreflect.MessageDescriptor:
		p.message(d)
	case protoreflect.EnumDescriptor:
		p.line(d, "", "enum %s {", d.FullName())
		for i := range d.Values().Len() {
			value := d.Values().Get(i)
			p.line(value, "  ", "%s = %d;", value.Name(), value.Number())
		}
		p.WriteString("}\n")
	case protoreflect.FieldDescriptor:
		p.field(d, "")
	default: // a oneof or an enum value makes sense only in its parent
		p.declaration(d.Parent())
	}
}

func (p *printer) method(m protoreflect.MethodDescriptor, indent string) {
	stream := map[bool]string{true: "stream "}
	p.line(m, indent, "rpc %s(%s%s) returns (%s%s);", m.Name(),
		stream[m.IsStreamingClient()], m.Input().FullName(), stream[m.IsStreamingServer()], m.Output().FullName())
}

func (p *printer) message(m protoreflect.MessageDescriptor) {
	p.line(m, "", "message %s {", m.FullName())
	for i := range m.Fields().Len() {
		field := m.Fields().Get(i)
		switch oneof := field.ContainingOneof(); {
		case oneof == nil || oneof.IsSynthetic():
			p.field(field, "  ")
		case oneof.Fields().Get(0) == field:
			p.line(oneof, "  ", "oneof %s {", oneof.Name())
			for j := range oneof.Fields().Len() {
				p.field(oneof.Fields().Get(j), "    ")
			}
			p.WriteString("  }\n")
		}
	}
	p.WriteString("}\n")
}

func (p *printer) field(f protoreflect.FieldDescriptor, indent string) {
	label := ""
	switch {
	case f.IsList():
		label = "repeated "
	case f.Cardinality() == protoreflect.Required:
		label = "required "
	case f.HasOptionalKeyword():
		label = "optional "
	}
	p.line(f, indent, "%s%s %s = %d;", label, p.typeName(f), f.Name(), f.Number())
}

func (p *printer) typeName(f protoreflect.FieldDescriptor) string {
	switch {
	case f.IsMap():
		return fmt.Sprintf("map<%s, %s>", f.MapKey().Kind(), p.typeName(f.MapValue()))
	case f.Message() != nil:
		return p.use(f.Message())
	case f.Enum() != nil:
		return p.use(f.Enum())
	}
	return f.Kind().String()
}
