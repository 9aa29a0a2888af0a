package rabbitmq

import (
	"strings"
	"sync"

	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/logs"
)

// redialNotice starts what the library logs before it redials a locator.
const redialNotice = "Can't connect the locator client"

// A redialFailure is the panic that carries a dial's error out to contain.
type redialFailure struct{ err error }

// libraryLog drops the stream library's log, which is global and prints user
// names. Its errors reach the client.
type libraryLog struct{}

var installLibraryLog = sync.OnceFunc(func() { logs.SetLogger(libraryLog{}) })

func (libraryLog) Info(string, ...any)  {}
func (libraryLog) Debug(string, ...any) {}
func (libraryLog) Warn(string, ...any)  {}

// Error also ends the library's redialling. Any call on an Environment redials
// a lost locator until it succeeds, even with a refused password or after Close,
// and this line of log is the only code of ours that the loop runs. It runs on
// the caller's goroutine, so every such call must be inside contain.
func (libraryLog) Error(format string, args ...any) {
	if !strings.HasPrefix(format, redialNotice) {
		return
	}
	for _, arg := range args {
		if err, ok := arg.(error); ok {
			panic(redialFailure{err})
		}
	}
}
