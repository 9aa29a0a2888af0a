package payload

import (
	"strings"
	"testing"

	"github.com/godwit/godwit/cmd/internal/load/config"
)

// FuzzTemplatedInput holds that data and metadata are either refused with
// their origin, or give messages that decode.
func FuzzTemplatedInput(f *testing.F) {
	f.Add(`[{"int64":"{{.RequestNumber}}"},{"userName":"{{printf \"%s\" .UUID}}"}]`, `[{"a":"{{.WorkerID}}"},{"b-bin":["AA=="]}]`)
	f.Add(`{"int32":{{len .MethodName}}}`, "")
	f.Add(`["{{$a := 1}}","{{$a}}"]`, `{"k":1}`)
	fixture := newFixture(f, "Unary")
	// Functions and loops can be asked for any amount of time and memory.
	fixture.config.DisableTemplateFunctions = true
	f.Fuzz(func(t *testing.T, data, metadata string) {
		if text := data + metadata; strings.Contains(text, "range") || strings.Contains(text, "template") || strings.Contains(text, "block") {
			return
		}
		in := &Input{Data: config.Document{Text: data, Origin: "in"}, Metadata: config.Document{Text: metadata, Origin: "in"}}
		source, err := NewSource(&fixture.config, in, fixture.types, fixture.method)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "in:") {
				t.Errorf("no origin in %q", err)
			}
			return
		}
		if request, err := source.NewBuilder().Request(1, "g0c0"); err == nil {
			if _, err := source.Codec.Decode(fixture.method.Input(), request.Messages[0].Bytes()); err != nil {
				t.Error(err)
			}
		}
	})
}
