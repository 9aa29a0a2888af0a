// Package grpclogger writes structured logs to grpclog, where a program written
// for grpc-go expects its server's.
package grpclogger

import (
	"log/slog"
	"strings"

	"google.golang.org/grpc/grpclog"
)

// New returns a logger that gives each record the nearest of grpclog's severities.
func New() *slog.Logger {
	return slog.New(slog.NewTextHandler(sink{}, &slog.HandlerOptions{
		Level: slog.LevelDebug,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey { // grpclog adds its own.
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// A sink is given one whole record at a time, which begins with its level.
type sink struct{}

func (sink) Write(record []byte) (int, error) {
	level, text, _ := strings.Cut(strings.TrimSpace(string(record)), " ")
	switch strings.TrimPrefix(level, slog.LevelKey+"=") {
	case slog.LevelError.String():
		grpclog.Error(text)
	case slog.LevelWarn.String():
		grpclog.Warning(text)
	default:
		grpclog.Info(text)
	}
	return len(record), nil
}
