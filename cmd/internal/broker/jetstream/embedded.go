package jetstream

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
)

// FormatVersion numbers the way addresses, sources and messages are laid out in
// JetStream. It is in the registry stream's metadata and in the data
// directory's FORMAT file, and any other value is refused.
const FormatVersion = "1"

const (
	formatKey  = "godwit.format"
	formatFile = "FORMAT"
	// startTimeout covers checking a large directory after a crash.
	startTimeout = 5 * time.Minute
	// maxPayload is above the largest gRPC request.
	maxPayload = 5 << 20
)

// Embedded is a single JetStream server inside the process, with no port. It
// starts on first use, so a proxy that never needs it touches no disk.
type Embedded struct {
	Dir string
	// SyncInterval is the time between fsyncs; zero syncs before every confirm.
	SyncInterval time.Duration
	Logger       *slog.Logger

	mu     sync.Mutex
	server *server.Server
	lock   *flock.Flock
	closed bool
}

func (e *Embedded) start() (*server.Server, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.closed:
		return nil, errors.New("it has been closed")
	case e.server != nil:
		return e.server, nil
	}
	lock, err := claimDirectory(e.Dir)
	if err != nil {
		return nil, err
	}
	s, err := server.NewServer(&server.Options{
		ServerName: "godwit-broker", DontListen: true, NoSigs: true, MaxPayload: maxPayload,
		JetStream: true, StoreDir: e.Dir, SyncInterval: e.SyncInterval, SyncAlways: e.SyncInterval == 0,
	})
	if err == nil {
		s.SetLogger(serverLog{e.Logger.With("component", "nats-server")}, false, false)
		s.Start()
		if !s.JetStreamEnabled() || !s.ReadyForConnections(startTimeout) {
			s.Shutdown()
			err = fmt.Errorf("JetStream did not start in %s; see the proxy's log", e.Dir)
		}
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	e.Logger.Info("started the embedded broker", "dir", e.Dir)
	e.server, e.lock = s, lock
	return s, nil
}

// Close stops the server, if it ever started, and syncs its files.
func (e *Embedded) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	if e.server == nil {
		return nil
	}
	e.server.Shutdown()
	e.server.WaitForShutdown()
	return e.lock.Close()
}

// claimDirectory locks a data directory, which two servers would corrupt, and
// checks or records its format.
func claimDirectory(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "LOCK"))
	if ok, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !ok {
		return nil, fmt.Errorf("%s is in use by another proxy", dir)
	}
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	switch found := strings.TrimSpace(string(text)); {
	// A power cut can leave a new file empty. The registry has the version too.
	case errors.Is(err, fs.ErrNotExist), err == nil && found == "":
		err = os.WriteFile(path, []byte(FormatVersion+"\n"), 0o600)
	case err == nil && found != FormatVersion:
		err = fmt.Errorf("%s holds data in format %.16q; this proxy reads format %s", dir, found, FormatVersion)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// serverLog passes the server's log on, with its chatter at debug level.
type serverLog struct{ log *slog.Logger }

func (l serverLog) Noticef(format string, v ...any) { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l serverLog) Debugf(format string, v ...any)  { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l serverLog) Tracef(format string, v ...any)  { l.log.Debug(fmt.Sprintf(format, v...)) }
func (l serverLog) Warnf(format string, v ...any)   { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l serverLog) Errorf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }
func (l serverLog) Fatalf(format string, v ...any)  { l.log.Error(fmt.Sprintf(format, v...)) }
