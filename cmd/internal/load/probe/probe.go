// Package probe lists and describes a server's methods and makes single
// calls, with the settings and the data of a load run.
package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/printable"
)

// Probe is one server, or one schema, to look at.
type Probe struct {
	Config         config.Config
	Verbose        bool // show headers and trailers on Stderr
	Style          payload.Style
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	warned   sync.Map
	stderrMu sync.Mutex
}

// List prints the services or, given one, its methods in the form that a call takes.
func (p *Probe) List(ctx context.Context, service string) error {
	return p.print(ctx, func(types *schema.Schema) ([]string, error) {
		if service == "" {
			return types.Services(), nil
		}
		d, err := types.Find(service)
		if err != nil {
			return nil, err
		}
		found, ok := d.(protoreflect.ServiceDescriptor)
		if !ok {
			return nil, fmt.Errorf("%s is not a service; try describe", d.FullName())
		}
		methods := make([]string, found.Methods().Len())
		for i := range methods {
			methods[i] = schema.Path(found.Methods().Get(i))[1:]
		}
		return methods, nil
	})
}

// Describe prints a symbol or, given none, every service.
func (p *Probe) Describe(ctx context.Context, symbol string) error {
	return p.print(ctx, func(types *schema.Schema) ([]string, error) {
		symbols := []string{symbol}
		if symbol == "" {
			symbols = types.Services()
		}
		var texts []string
		for _, name := range symbols {
			d, err := types.Find(name)
			switch {
			case err == nil:
				texts = append(texts, schema.Describe(d))
			case symbol != "":
				return nil, err
			default: // one service without descriptors should not hide the others
				texts = append(texts, "// "+err.Error()+"\n")
			}
		}
		return []string{strings.TrimSuffix(strings.Join(texts, "\n"), "\n")}, nil
	})
}

// Skeleton prints a request for a method, or a message, to fill in.
func (p *Probe) Skeleton(ctx context.Context, symbol string) error {
	return p.print(ctx, func(types *schema.Schema) ([]string, error) {
		d, err := types.Find(symbol)
		if err != nil {
			return nil, err
		}
		if method, ok := d.(protoreflect.MethodDescriptor); ok {
			d = method.Input()
		}
		message, ok := d.(protoreflect.MessageDescriptor)
		if !ok {
			return nil, fmt.Errorf("%s is neither a method nor a message", d.FullName())
		}
		if message.IsPlaceholder() {
			return nil, fmt.Errorf("the server does not supply the definition of %s", message.FullName())
		}
		return []string{indented(payload.Skeleton(message, p.Style))}, nil
	})
}

// print shows the lines even when there is an error beside them.
func (p *Probe) print(ctx context.Context, lines func(*schema.Schema) ([]string, error)) error {
	target := load.NewTarget(&p.Config)
	defer target.Close()
	types, err := target.Schema(ctx)
	if err != nil {
		return err
	}
	p.warn(target.Warnings()...)
	all, err := lines(types)
	for _, line := range all {
		if _, err := fmt.Fprintln(p.Stdout, line); err != nil {
			return err
		}
	}
	return err
}

// warn prints each warning once, however many replies have the same fault. The
// two directions of a stream call it at the same time.
func (p *Probe) warn(warnings ...string) {
	for _, warning := range warnings {
		if _, again := p.warned.LoadOrStore(warning, true); !again && warning != "" {
			p.note("warning: " + printable.Escape(warning))
		}
	}
}

func (p *Probe) note(line string) {
	p.stderrMu.Lock()
	defer p.stderrMu.Unlock()
	_, _ = fmt.Fprintln(p.Stderr, line) // nowhere to report it
}

// indented leaves JSON compact if it is nested too deeply to indent.
func indented(text string) string {
	var out bytes.Buffer
	if json.Indent(&out, []byte(text), "", "  ") != nil {
		return text
	}
	return out.String()
}
