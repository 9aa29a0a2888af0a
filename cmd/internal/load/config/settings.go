package config

import "slices"

// Formats lists the report formats.
var Formats = []string{"summary", "csv", "json", "pretty", "html", "influx-summary", "influx-details", "prometheus"}

// setting is one flag and the config key of the same name.
type setting struct {
	name, short string
	value       value
	usage       string
}

// Two settings are not both a flag and a key.
const (
	hostKey    = "host"   // an argument on the command line
	binaryFlag = "binary" // standard input is not for a file to claim
)

// connectionSettings are those that a single call needs as well as a load run.
func (c *Config) connectionSettings() []setting {
	return []setting{
		{hostKey, "", text(&c.Host), ""},
		{"call", "", text(&c.Call), "`method`: pkg.Service/Method or pkg.Service.Method"},
		{"proto", "", sources(&c.Proto, &c.MoreProtos), "`path` of a .proto file, a directory or a buf.yaml; may be repeated; without it or --protoset, reflection is used"},
		{"protoset", "", sources(&c.Protoset, &c.MoreProtosets), "descriptor set `file`; may be repeated"},
		{"import-paths", "i", &listValue{to: &c.ImportPaths, commas: true}, "comma-separated import `roots` for --proto"},
		{"reflect", "", boolean(&c.Reflect), "use reflection as well as --proto and --protoset"},
		{"header", "H", &listValue{to: &c.Headers}, "`'name: value'` for every call and for reflection; may be repeated"},
		{"reflect-metadata", "", &mapValue{&c.ReflectMetadata}, "metadata for reflection only, as a `JSON` object"},
		{"insecure", "", boolean(&c.Insecure), "use plaintext, not TLS"},
		{"cacert", "", text(&c.CACert), "PEM `file` of roots that replace the system's"},
		{"cert", "", text(&c.Cert), "PEM `file` of the client certificate"},
		{"key", "", text(&c.Key), "PEM `file` of the client key"},
		{"cname", "", text(&c.CName), "server `name` to verify in TLS"},
		{"skipTLS", "", boolean(&c.SkipTLS), "do not verify the server's certificate"},
		{"authority", "", text(&c.Authority), "`value` of the :authority header"},
		{"protocol", "", choice(&c.Protocol, "grpc", "grpc-web", "connect", "twirp", "lean"), "`name`: grpc, grpc-web, connect, twirp or lean"},
		{"codec", "", choice(&c.Codec, "proto", "json"), "message `encoding`: proto or json"},
		{"http", "", httpVersion(&c.HTTP), "HTTP `version`: 1.1, 2 or 3"},
		{"twirp-prefix", "", text(&c.TwirpPrefix), "`path` before Twirp routes, if not /twirp"},
		{"connect-timeout", "", duration(&c.ConnectTimeout), "`time` allowed for dialling, and for reflection"},
		{"keepalive", "", durationOrNone(&c.Keepalive), "ping interval and ping `time`out"},
		{"lb-strategy", "", balancingPolicy(&c.LBStrategy), "load balancing `policy`, such as round_robin"},
		{"enable-compression", "e", boolean(&c.EnableCompression), "gzip requests"},
		{"max-recv-message-size", "", size(&c.MaxRecvMessageSize), "largest reply, a `size` such as 4mb or 4MiB"},
		{"max-send-message-size", "", size(&c.MaxSendMessageSize), "largest request, a `size` such as 4mb or 4MiB"},
		{"timeout", "t", durationOrNone(&c.Timeout), "`time` allowed for each call or stream; 0 is unlimited"},
		{"data", "d", &documentValue{&c.Data, "--data"}, "request `JSON`; @ reads standard input"},
		{"data-file", "D", text(&c.DataFile), "`file` of request JSON, or of CSV or JSON Lines with a request in each row"},
		{"metadata", "m", &documentValue{&c.Metadata, "--metadata"}, "request metadata, as a `JSON` object"},
		{"metadata-file", "M", text(&c.MetadataFile), "`file` of request metadata"},
		{"disable-template-data", "", boolean(&c.DisableTemplateData), "take data and metadata literally"},
	}
}

func (c *Config) settings() []setting {
	return slices.Concat(c.connectionSettings(), []setting{
		{"total", "n", callCount(&c.Total), "`number` of calls, or of runs of a scenario; 0 runs until interrupted (default 200)"},
		{"concurrency", "c", count(&c.Concurrency), "`number` of workers"},
		{"connections", "", atLeastOne(&c.Connections), "`number` of connections, dealt to the workers in turn"},
		{"async", "", boolean(&c.Async), "workers do not wait for replies"},
		{"max-in-flight", "", count(&c.MaxInFlight), "`number` of unanswered calls at which --async waits"},
		{"rps", "r", count(&c.RPS), "`calls` per second of the whole run; 0 is unlimited"},
		{"duration", "z", durationOrNone(&c.Duration), "`time` to run for; overrides --total"},
		{"max-duration", "x", durationOrNone(&c.MaxDuration), "`time` after which to stop even if --total is not reached"},
		{"duration-stop", "", text(&c.DurationStop), "`what` a stop does to calls in flight: close, wait or ignore"},
		{"skipFirst", "", count(&c.SkipFirst), "`number` of earliest results to discard"},
		{"warm-up", "", duration(&c.WarmUp), "`time` to make calls for before the run; they count as skipped"},
		{"count-errors", "", boolean(&c.CountErrors), "include failed calls in latency figures"},
		{"start-at", "", instant(&c.StartAt), "connect, then wait for this RFC 3339 `time`"},
		{"find-max-rate", "", boolean(&c.FindMaxRate), "search for the highest rate that keeps the thresholds"},
	}, c.Load.settings("load", "calls per second"), c.Workers.settings("concurrency", "workers"), []setting{
		{binaryFlag, "b", boolean(&c.Binary), "read protobuf requests from standard input"},
		{"binary-file", "B", text(&c.BinaryFile), "`file` of protobuf requests"},
		{"feed", "", text(&c.Feed), "CSV or JSON Lines `file` with a row for each worker, which templates see as .Row"},
		{"expect", "", &listValue{to: &c.Expect}, "CEL `condition` on each reply, such as 'size(reply.items) > 0'; may be repeated"},
		{"stream-interval", "", durationOrNone(&c.StreamInterval), "`time` between the messages of a stream"},
		{"stream-call-count", "", count(&c.StreamCallCount), "`number` of messages per stream"},
		{"stream-call-duration", "", durationOrNone(&c.StreamCallDuration), "`time` after which a stream is ended"},
		{"stream-dynamic-messages", "", boolean(&c.StreamDynamicMessages), "render templates for each message of a stream"},
		{"disable-template-functions", "", boolean(&c.DisableTemplateFunctions), "allow only variables and Go's built-in functions in templates"},
		{"output", "o", text(&c.Output), "report `file`, instead of standard output"},
		{"format", "O", choice(&c.Format, Formats...), "report `format`: summary, csv, json, pretty, html, influx-summary, influx-details or prometheus"},
		{"max-details", "", count(&c.MaxDetails), "`number` of calls that a report may list one by one"},
		{"threshold", "", &listValue{to: &c.Thresholds}, "`condition` such as 'p99<5ms' or 'errors<0.1%'; may be repeated"},
		{"progress", "", choice(&c.Progress, "auto", "always", "never"), "`when` to show live figures: auto (on a terminal), always or never"},
		{"metrics", "", text(&c.Metrics), "`[host:]port` on which to serve live Prometheus metrics; loopback unless a host is given"},
		{"name", "", text(&c.Name), "`label` of the run"},
		{"tags", "", &mapValue{&c.Tags}, "tags of the run, as a `JSON` object"},
		{"cpus", "", count(&c.CPUs), "`number` of cores to use"},
		{"debug", "", text(&c.Debug), "`file` for a JSON-lines log of every call"},
	})
}

func (s *Schedule) settings(prefix, unit string) []setting {
	return []setting{
		{prefix + "-schedule", "", choice(&s.Kind, "const", "step", "line"), "`shape` of the " + unit + " over time: const, step or line"},
		{prefix + "-start", "", count(&s.Start), "`number` of " + unit + " at the start"},
		{prefix + "-end", "", count(&s.End), "`number` of " + unit + " at which the ramp holds"},
		{prefix + "-step", "", signed(&s.Step), "`change` in " + unit + " per step"},
		{prefix + "-step-duration", "", durationOrNone(&s.StepDuration), "`time` between steps"},
		{prefix + "-max-duration", "", durationOrNone(&s.MaxDuration), "`time` at which the ramp moves to its end"},
	}
}
