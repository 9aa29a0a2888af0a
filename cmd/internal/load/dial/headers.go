package dial

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/templates"
)

// headerOptions makes a client send the config's headers with every call, and
// its reflect-metadata with reflection, where that replaces a header of the same
// name. A config with neither gets no interceptor, so its calls pay nothing.
func headerOptions(c *config.Config) ([]godwit.DialOption, error) {
	var everywhere, reflection []string // names and values in turn
	replaced := map[string]bool{}
	for name, value := range c.ReflectMetadata {
		value, err := render(c, value)
		if err != nil {
			return nil, fmt.Errorf("reflect-metadata %q:%w", name, err)
		}
		reflection = append(reflection, name, value)
		replaced[strings.ToLower(name)] = true
	}
	for _, header := range c.Headers {
		name, value, err := parseHeader(c, header)
		if err != nil {
			return nil, err
		}
		everywhere = append(everywhere, name, value)
		if !replaced[name] {
			reflection = append(reflection, name, value)
		}
	}
	var options []godwit.DialOption
	if len(everywhere) > 0 {
		options = append(options, godwit.WithUnaryInterceptor(
			func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				return next(metadata.AppendToOutgoingContext(ctx, everywhere...), method, request, reply, conn, opts...)
			}))
	}
	if len(reflection) > 0 {
		options = append(options, godwit.WithStreamInterceptor(
			func(ctx context.Context, kind *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
				pairs := everywhere
				if strings.HasPrefix(method, "/grpc.reflection.") {
					pairs = reflection
				}
				return next(metadata.AppendToOutgoingContext(ctx, pairs...), kind, conn, method, opts...)
			}))
	}
	return options, nil
}

// protocolHeaders are written by the client itself, which drops metadata of these names.
var protocolHeaders = []string{"content-type", "user-agent", "te", "host", "connection", "grpc-timeout", "grpc-encoding"}

// parseHeader reads "name: value". Its errors leave out the value, which is often a secret.
func parseHeader(c *config.Config, header string) (name, value string, err error) {
	name, value, found := strings.Cut(header, ":")
	name = strings.ToLower(strings.TrimSpace(name))
	if !found || name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
		return "", "", fmt.Errorf("header %.16q: expected 'name: value', with a name of letters, digits, '-', '_' and '.'", name)
	}
	if slices.Contains(protocolHeaders, name) {
		return "", "", fmt.Errorf("header %q: the protocol sets it; see --protocol, --codec, --authority, --timeout and -e", name)
	}
	value, err = render(c, strings.TrimSpace(value))
	if err != nil {
		return "", "", fmt.Errorf("header %q:%w", name, err)
	}
	if strings.HasSuffix(name, "-bin") {
		raw, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "="))
		if err != nil {
			return "", "", fmt.Errorf("header %q: a -bin value must be base64", name)
		}
		return name, string(raw), nil
	}
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", "", fmt.Errorf("header %q: only printable ASCII is allowed; send other text as base64 under a name that ends in -bin", name)
	}
	return name, value, nil
}

// render runs the template actions in text, outside any call.
func render(c *config.Config, text string) (string, error) {
	if c.DisableTemplateData || !templates.HasActions(text) {
		return text, nil
	}
	return templates.RenderOnce(text, !c.DisableTemplateFunctions)
}
