package main

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/load/textfile"
	"github.com/godwit/godwit/internal/httprule"
	"github.com/godwit/godwit/internal/openapi"
)

type openAPIFlags struct {
	sources                  schema.Sources
	services, serviceConfigs []string
	document                 openapi.Options
}

func newOpenAPICommand() *cobra.Command {
	var f openAPIFlags
	cmd := &cobra.Command{
		Use:   "openapi",
		Short: "Write the OpenAPI document of a schema's REST rules",
		Long: `Write to standard output an OpenAPI 3.1 document of what a Godwit server with
package rest serves for a schema, with the schema's comments as descriptions.

The rules are checked as the server checks them when it starts.`,
		Example: `  godwit openapi --proto library.proto > openapi.json
  godwit openapi --protoset api.binpb --service-config api.yaml --title Library`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.sources.Protos, "proto", nil, ".proto `file`, directory or buf.yaml; may be repeated")
	flags.StringArrayVar(&f.sources.Protosets, "protoset", nil, "descriptor set `file`, with comments if made with --include_source_info; may be repeated")
	flags.StringSliceVarP(&f.sources.ImportPaths, "import-paths", "i", nil, "comma-separated import `roots` for --proto")
	flags.StringSliceVar(&f.services, "service", nil, "full `names` of the services to describe; by default all of the schema's")
	flags.StringArrayVar(&f.serviceConfigs, "service-config", nil, "YAML `file` of further rules; may be repeated")
	flags.StringVar(&f.document.Title, "title", "", "`title` of the API; by default the services' names")
	flags.StringVar(&f.document.Version, "api-version", "1", "`version` of the API")
	flags.BoolVar(&f.document.ProtoNames, "proto-names", false, "name fields as the schema does, for a server with JSONProtoNames")
	flags.BoolVar(&f.document.EnumNumbers, "enum-numbers", false, "give enums as numbers, for a server with JSONEnumNumbers")
	flags.BoolVar(&f.document.RawRequests, "raw-requests", false, "never take an HttpBody as JSON, for a server with rest.RawRequests")
	return cmd
}

func (f *openAPIFlags) run(cmd *cobra.Command, _ []string) error {
	if len(f.sources.Protos)+len(f.sources.Protosets) == 0 {
		return errors.New("give the schema with --proto or --protoset")
	}
	if len(f.sources.Protos) == 0 && len(f.sources.ImportPaths) > 0 {
		return errors.New("--import-paths needs --proto")
	}
	files, err := schema.Read(cmd.Context(), f.sources)
	if err != nil {
		return err
	}
	for _, warning := range files.Warnings() {
		fmt.Fprintln(cmd.ErrOrStderr(), "godwit:", warning)
	}
	methods, err := f.methods(files)
	if err != nil {
		return err
	}
	configs := make([][]byte, len(f.serviceConfigs))
	for i, name := range f.serviceConfigs {
		configs[i], err = textfile.ReadBytes(name)
		if err != nil {
			return fmt.Errorf("--service-config: %w", err)
		}
	}
	router, err := httprule.Load(methods, configs)
	if err != nil {
		return err
	}
	if len(router.Bindings()) == 0 {
		return errors.New("no method has a google.api.http annotation; add one, or give rules with --service-config")
	}
	document, err := openapi.Write(router, f.document)
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(document)
	return err
}

func (f *openAPIFlags) methods(files *schema.Schema) ([]protoreflect.MethodDescriptor, error) {
	names := f.services
	if len(names) == 0 {
		names = files.Services()
	}
	var methods []protoreflect.MethodDescriptor
	for _, name := range names {
		found, err := files.Find(name)
		if err != nil {
			return nil, err
		}
		service, ok := found.(protoreflect.ServiceDescriptor)
		if !ok {
			return nil, fmt.Errorf("--service: %s is not a service", name)
		}
		if len(f.services) == 0 && f.isImported(service.ParentFile()) {
			continue
		}
		for i := range service.Methods().Len() {
			methods = append(methods, service.Methods().Get(i))
		}
	}
	return methods, nil
}

// isImported reports whether a file is only a dependency of the files that --proto
// names. A directory or a descriptor set does not say which of its files are.
func (f *openAPIFlags) isImported(file protoreflect.FileDescriptor) bool {
	mayHold := func(source string) bool {
		return filepath.Ext(source) != ".proto" || filepath.Base(source) == path.Base(file.Path())
	}
	return len(f.sources.Protosets) == 0 && !slices.ContainsFunc(f.sources.Protos, mayHold)
}
