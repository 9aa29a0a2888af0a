// Package payload turns the data and metadata settings into what each call
// sends. Whatever holds no template action is encoded once.
//
// Its encoder shares the writing of single values, package wirevalue, with the
// library's jsonwire. The two walk a message separately because their jobs
// differ. That one reads strict JSON in one pass, for types linked into the
// program, and leaves the rest to protojson. This one reads a tree that may come
// from YAML or a spreadsheet, for types known only at run time. It takes ghz's
// loose spellings, of the well-known types too, sends the bytes that ghz sends,
// and names the line and field of a mistake.
package payload

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/feed"
	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/load/templates"
	"github.com/godwit/godwit/cmd/internal/load/textfile"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// StandardInput is what errors call data that was piped in.
const StandardInput = "stdin"

// Input is the data and metadata of a run, read but not yet understood.
type Input struct {
	Data, Metadata config.Document // empty text for none
	Binary         []byte          // replaces Data when IsBinary
	IsBinary       bool
	HasRows        bool // Data.Origin is a CSV or JSON Lines file, which NewSource reads
}

// ReadInput reads the sources that c names, in their order of precedence.
func ReadInput(c *config.Config, stdin io.Reader) (*Input, error) {
	in := &Input{Data: c.Data, Metadata: c.Metadata}
	var err error
	switch {
	case c.BinaryFile != "":
		in.Data, in.IsBinary = config.Document{Origin: c.BinaryFile}, true
		in.Binary, err = textfile.ReadBytes(c.BinaryFile)
	case c.Binary:
		in.Data, in.IsBinary = config.Document{Origin: StandardInput}, true
		in.Binary, err = textfile.ReadAll(StandardInput, stdin)
	case feed.HoldsRows(c.DataFile):
		in.Data, in.HasRows = config.Document{Origin: c.DataFile}, true
	case c.DataFile != "":
		in.Data.Origin = c.DataFile
		in.Data.Text, err = textfile.Read(c.DataFile)
	case strings.TrimSpace(c.Data.Text) == "@":
		var raw []byte
		in.Data.Origin = StandardInput
		raw, err = textfile.ReadAll(StandardInput, stdin)
		if err == nil {
			in.Data.Text, err = textfile.Decode(StandardInput, raw)
		}
	}
	if err == nil && c.MetadataFile != "" {
		in.Metadata.Origin = c.MetadataFile
		in.Metadata.Text, err = textfile.Read(c.MetadataFile)
	}
	return in, err
}

// Warning returns a warning if data or metadata was to come from a file or a pipe
// and none did, as when the command before it failed, and otherwise "".
func (in *Input) Warning(c *config.Config) string {
	var warnings []string
	wasRead := !in.HasRows && (in.IsBinary || c.DataFile != "" || in.Data.Origin == StandardInput)
	if wasRead && len(in.Binary) == 0 && strings.TrimSpace(in.Data.Text) == "" {
		warnings = append(warnings, in.Data.Origin+" is empty, so the request is an empty message")
	}
	if c.MetadataFile != "" && strings.TrimSpace(in.Metadata.Text) == "" {
		warnings = append(warnings, c.MetadataFile+" is empty, so it adds no metadata")
	}
	return strings.Join(warnings, "; ")
}

// Source yields the requests of one method. It is safe for concurrent use.
type Source struct {
	// Warnings describes input that is taken only because ghz takes it.
	Warnings []string

	inWrittenOrder, fromSheet bool // see encoder

	Codec    *Codec
	method   protoreflect.MethodDescriptor
	data     document[*Message]
	metadata document[metadata.MD]
	rows     *feed.Cycle[*Message] // replaces data when a file of rows is too long to hold
}

// NewSource checks all of the input, rendering each template once, so that a
// mistake is found before any call is made.
func NewSource(c *config.Config, in *Input, types *schema.Schema, method protoreflect.MethodDescriptor) (*Source, error) {
	s := &Source{Codec: &Codec{JSON: c.Codec == "json", Types: types}, method: method}
	s.data.convert, s.metadata.convert = s.toMessage, toMetadata
	var set *templates.Set
	if !c.DisableTemplateData && templates.HasActions(in.Data.Text+" "+in.Metadata.Text) {
		set = templates.NewSet(!c.DisableTemplateFunctions)
	}
	s.inWrittenOrder = c.DataFile != "" && in.Data.Origin == c.DataFile && !strings.HasPrefix(in.Data.Text, "[")
	b := s.NewBuilder()
	b.encoder.warnings = &s.Warnings
	b.variables.WorkerID = "g0c0"
	var err error
	switch {
	case in.IsBinary:
		err = s.setBinary(in.Data.Origin, in.Binary)
	case in.HasRows:
		err = s.setRows(in.Data.Origin)
	case strings.TrimSpace(in.Data.Text) == "":
		err = s.setBinary("", nil)
	default:
		err = s.data.compile(s.firstValue(in.Data), set, &b.scratch)
	}
	if err != nil {
		return nil, err
	}
	s.fromSheet = s.data.uses().Row
	md := in.Metadata
	if strings.TrimSpace(md.Text) == "" {
		md.Text = "{}"
	}
	if err := s.metadata.compile(md, set, &b.scratch); err != nil {
		return nil, err
	}
	if err := s.data.check(in.Data.Text, tree.Null, &b.scratch); err != nil {
		return nil, err
	}
	if err := s.metadata.check(md.Text, tree.String, &b.scratch); err != nil {
		return nil, err
	}
	if !s.Uses().Any() {
		_, err = b.Request(0, b.variables.WorkerID)
	}
	return s, err
}

// firstValue drops what follows the object in a data file, which ghz never reads.
func (s *Source) firstValue(data config.Document) config.Document {
	if !s.inWrittenOrder {
		return data
	}
	decoder := json.NewDecoder(strings.NewReader(data.Text))
	if decoder.Decode(new(json.RawMessage)) != nil || strings.TrimSpace(data.Text[decoder.InputOffset():]) == "" {
		return data
	}
	s.Warnings = append(s.Warnings, data.Origin+": only its first JSON value is sent; to send several, make them a [list] or name the file .jsonl")
	data.Text = data.Text[:decoder.InputOffset()]
	return data
}

func (s *Source) setBinary(origin string, raw []byte) (err error) {
	messages := [][]byte{nil}
	if len(raw) > 0 {
		messages, err = splitBinary(origin, raw, s.method.Input())
		if err != nil {
			return err
		}
	}
	s.data.literal, s.data.elements = true, make([]*templates.Template, len(messages))
	for i, wire := range messages {
		message, err := s.Codec.fromWire(s.method.Input(), wire)
		if err != nil {
			return fmt.Errorf("%s: message %d: %w", origin, i+1, err)
		}
		s.data.values = append(s.data.values, message)
	}
	return nil
}

func (s *Source) toMessage(work *scratch, n *tree.Node) (*Message, error) {
	wire, err := work.encoder.encode(s.method.Input(), n)
	if err != nil {
		return nil, err
	}
	message, err := s.Codec.fromWire(s.method.Input(), wire)
	if err != nil {
		return nil, fault(n, "%v", err)
	}
	return message, nil
}

// Constant reports whether every call sends the same single message and metadata.
func (s *Source) Constant() bool {
	_, constant := s.ConstantMetadata()
	return constant && s.data.literal && len(s.data.values) == 1
}

// Rotates reports whether calls take their one message from a list or from rows, in turn.
func (s *Source) Rotates() bool {
	return !s.method.IsStreamingClient() && (len(s.data.values) > 1 || s.rows != nil)
}

// ConstantMetadata returns the metadata if every call has the same.
func (s *Source) ConstantMetadata() (metadata.MD, bool) {
	if s.metadata.literal && len(s.metadata.values) == 1 {
		return s.metadata.values[0], true
	}
	return nil, false
}

// Builder makes requests for one goroutine at a time.
type Builder struct {
	source *Source
	scratch
	single [1]*Message
}

// NewBuilder returns a Builder with memory of its own.
func (s *Source) NewBuilder() *Builder {
	encoder := encoder{types: s.Codec.Types, inWrittenOrder: s.inWrittenOrder, fromSheet: s.fromSheet}
	return &Builder{source: s, scratch: scratch{variables: templates.NewVariables(s.method), encoder: encoder}}
}

// Request is what one call sends. It is valid until its Builder's next Request.
type Request struct {
	Messages []*Message  // exactly one unless the client streams
	Metadata metadata.MD // nil when Source.ConstantMetadata applies
}

// Request renders the call with the given number.
func (b *Builder) Request(number int64, workerID string) (Request, error) {
	return b.NthRequest(number, number, workerID)
}

// NthRequest is Request for one of several sources in a run. It takes element
// nth of a list, so that each source goes through all of its own.
func (b *Builder) NthRequest(number, nth int64, workerID string) (r Request, err error) {
	b.variables.RequestNumber, b.variables.WorkerID = number, workerID
	b.variables.Refresh()
	if _, constant := b.source.ConstantMetadata(); !constant {
		r.Metadata, err = b.source.metadata.pick(&b.scratch, nth)
		if err != nil {
			return r, err
		}
	}
	if b.variables.IsClientStreaming {
		r.Messages, err = b.source.data.all(&b.scratch)
		return r, err
	}
	if b.source.rows != nil {
		b.single[0], err = b.source.rows.At(nth)
	} else {
		b.single[0], err = b.source.data.pick(&b.scratch, nth)
	}
	r.Messages = b.single[:]
	return r, err
}

// Again renders message i of the current request with a new time and UUID.
func (b *Builder) Again(i int64) (*Message, error) {
	b.variables.Refresh()
	return b.source.data.pick(&b.scratch, i)
}
