package load

import (
	"bufio"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/godwit/godwit/cmd/internal/load/config"
)

// debugLog is the JSON-lines file of --debug.
type debugLog struct {
	*slog.Logger
	file   *os.File
	buffer *bufio.Writer // the handler's lock guards it
}

func openDebugLog(c *config.Config) (*debugLog, error) {
	file, err := os.OpenFile(c.Debug, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, fmt.Errorf("debug: %w", err)
	}
	d := &debugLog{file: file, buffer: bufio.NewWriterSize(file, 64<<10)}
	d.Logger = slog.New(slog.NewJSONHandler(d.buffer, &slog.HandlerOptions{Level: slog.LevelDebug}))
	d.Debug("connected", "host", c.Host, "call", c.Call, "protocol", c.Protocol, "connections", c.Connections)
	return d, nil
}

// close may be called twice, and on nil.
func (d *debugLog) close() error {
	if d == nil || d.file == nil {
		return nil
	}
	err := errors.Join(d.buffer.Flush(), d.file.Close())
	d.file = nil
	return err
}
