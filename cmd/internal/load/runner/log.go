package runner

import (
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/load/payload"
)

// logCall uses ghz's names for the request and the reply, which scripts read.
func (c *stepCaller) logCall(request payload.Request, o *outcome) {
	codec, s := c.Source.Codec, status.Convert(o.err)
	log := c.logger().With("latency", o.end-o.begin, "status", s.Code().String(), "message", s.Message(), "cutOff", o.cutOff)
	inputs := make([]json.RawMessage, len(request.Messages))
	for i, message := range request.Messages {
		inputs[i] = asJSON(codec, c.Method.Input(), message.Bytes())
	}
	if c.kind.ClientStreams {
		log = log.With("input", inputs)
	} else {
		log = log.With("input", inputs[0])
	}
	if md, constant := c.Source.ConstantMetadata(); constant {
		request.Metadata = md
	}
	shown := map[string][]string{}
	for key, values := range request.Metadata {
		for _, value := range values {
			if strings.HasSuffix(key, "-bin") {
				value = base64.StdEncoding.EncodeToString([]byte(value))
			}
			shown[key] = append(shown[key], value)
		}
	}
	if o.received > 0 && !c.kind.ServerStreams {
		log = log.With("response", asJSON(codec, c.Method.Output(), c.reply.Bytes))
	}
	if o.err != nil {
		log = log.With("error", o.err.Error())
	}
	log.Debug("call", "metadata", shown, "unmet", o.unmet)
}

// logMessage gives each reply of a stream a line of its own.
func (c *stepCaller) logMessage() {
	c.logger().Debug("message", "response", asJSON(c.Source.Codec, c.Method.Output(), c.reply.Bytes))
}

func (c *stepCaller) logger() *slog.Logger {
	log := c.run.Log.With("request", c.turn.number, "worker", c.turn.session.id, "call", string(c.Method.FullName()))
	if c.Name != "" {
		log = log.With("step", c.Name)
	}
	return log
}
