package load

import (
	"encoding/json"
	"math"
	"runtime"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// optionsOf returns the settings as a ghz report repeats them.
func optionsOf(c *config.Config, in *payload.Input) result.Options {
	calls, length := c.Limits()
	if calls == 0 {
		calls = math.MaxInt32
	}
	unless := func(value, usual string) string {
		if value == usual {
			return ""
		}
		return value
	}
	o := result.Options{
		Call: c.Call, Host: c.Host, Proto: c.Proto, Protoset: c.Protoset, EnableCompression: c.EnableCompression,
		CACert: c.CACert, Cert: c.Cert, Key: c.Key, CName: c.CName, SkipTLS: c.SkipTLS, Insecure: c.Insecure, Authority: c.Authority,
		Protocol: unless(c.Protocol, "grpc"), Codec: unless(c.Codec, "proto"), HTTP: unless(c.HTTP, "2"),

		RPS: c.RPS, LoadSchedule: c.Load.Kind, LoadStart: c.Load.Start, LoadEnd: c.Load.End, LoadStep: c.Load.Step,
		LoadStepDuration: c.Load.StepDuration, LoadMaxDuration: c.Load.MaxDuration,

		Concurrency: c.Concurrency, ConcurrencySchedule: c.Workers.Kind,
		ConcurrencyStart: c.Workers.Start, ConcurrencyEnd: c.Workers.End, ConcurrencyStep: c.Workers.Step,
		ConcurrencyStepDuration: c.Workers.StepDuration, ConcurrencyMaxDuration: c.Workers.MaxDuration,

		Total: calls, Async: c.Async, Connections: c.Connections,
		Duration: length, Timeout: c.Timeout, DialTimeout: c.ConnectTimeout, Keepalive: c.Keepalive,
		Data: asJSON(in.Data), Binary: in.IsBinary, Metadata: asJSON(in.Metadata),
		CPUs: runtime.GOMAXPROCS(0), Name: c.Name, SkipFirst: c.SkipFirst, CountErrors: c.CountErrors,
	}
	if c.Proto != "" {
		o.ImportPaths = schema.ImportRoots(c.Proto, c.ImportPaths)
	}
	return o
}

// asJSON returns nil for text that is JSON only once it is rendered.
func asJSON(d config.Document) json.RawMessage {
	n, err := tree.ParseJSON(d.Text)
	if err != nil {
		return nil
	}
	return json.RawMessage(n.JSON())
}
