// Package probe lists and describes a server's methods and makes single
// calls, with the settings and the data of a load run.
package probe

import (
	"context"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/schema"
)

// Probe is one server, or one schema, to look at.
type Probe struct {
	Config         config.Config
	Verbose        bool // show headers and trailers on Stderr
	Stdin          io.Reader
	Stdout, Stderr io.Writer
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

func (p *Probe) print(ctx context.Context, lines func(*schema.Schema) ([]string, error)) error {
	target := load.NewTarget(&p.Config)
	defer target.Close()
	types, err := target.Schema(ctx)
	if err != nil {
		return err
	}
	all, err := lines(types)
	for i := 0; i < len(all) && err == nil; i++ {
		_, err = fmt.Fprintln(p.Stdout, all[i])
	}
	return err
}
