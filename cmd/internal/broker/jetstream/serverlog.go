package jetstream

import (
	"fmt"
	"log/slog"
	"strings"
)

// serverLog passes the server's log on, with its chatter at debug level.
type serverLog struct {
	log *slog.Logger
	// failed is told of each error after which the server stores nothing more in
	// some stream. The log is the only place where the server reports them all.
	failed func(text string)
	// missed is told when a stream's index names a block that is not there.
	missed func(text string)
}

func (l serverLog) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l serverLog) Debugf(format string, v ...any)  { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l serverLog) Tracef(format string, v ...any)  { l.log.Debug(fmt.Sprintf(format, v...)) }

func (l serverLog) Warnf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	// The proxy chose that maximum, and the operator cannot change it.
	if strings.HasPrefix(text, "Maximum payloads over") {
		l.log.Debug(text)
		return
	}
	l.log.Warn(text)
	if strings.Contains(text, "could not locate msg block") && !strings.Contains(text, leaseStream) {
		l.missed(text)
	}
}

func (l serverLog) Errorf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	l.log.Error(text)
	if strings.Contains(strings.ToLower(text), "critical write error") {
		l.failed(text)
	}
}

func (l serverLog) Fatalf(format string, v ...any) {
	text := fmt.Sprintf(format, v...)
	l.log.Error(text)
	l.failed(text)
}
