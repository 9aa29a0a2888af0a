package broker_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const examples = "../../../examples/broker/"

// defaultHost keeps the examples apart on RabbitMQ, where they share a queue.
var defaultHost sync.Mutex

func TestGoExample(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "example.exe")
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, examples+"go").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	runExample(t, binary)
}

func TestPythonExample(t *testing.T) {
	t.Parallel()
	if out, err := exec.Command("python3", "-c", "import grpc, grpc_tools").CombinedOutput(); err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") == "true" {
			giveUp = t.Fatalf
		}
		giveUp("python3 needs the packages in examples/broker/python/requirements.txt: %v\n%s", err, out)
	}
	runExample(t, "python3", examples+"python/main.py")
}

func runExample(t *testing.T, program string, args ...string) {
	const want = "published tea\npublished toast\npublished jam\nconsumed tea\nconsumed toast\nconsumed jam\n"
	run := func(t *testing.T, flags ...string) {
		command := exec.CommandContext(t.Context(), program, append(append(args, flags...), "--target", startProxy(t).address)...)
		command.Env = append(os.Environ(), "BROKER_USERNAME=guest", "BROKER_PASSWORD=guest")
		var complaints strings.Builder
		command.Stderr = &complaints
		if out, err := command.Output(); err != nil || string(out) != want {
			t.Fatalf("the example printed %q and ended with %v\n%s", out, err, &complaints)
		}
	}
	t.Run("nats", func(t *testing.T) { run(t) })
	t.Run("amqp091", func(t *testing.T) {
		node := needRabbit(t)
		defaultHost.Lock()
		defer defaultHost.Unlock()
		run(t, "--provider", "amqp091", "--host", "127.0.0.1", "--port", strconv.Itoa(node.port))
		node.manage(t, http.MethodDelete, "", "queues", "/", "kitchen.quorum")
	})
}
