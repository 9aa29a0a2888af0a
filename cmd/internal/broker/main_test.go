package broker_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/goleak"

	"github.com/godwit/godwit/cmd/internal/broker/daemon"
)

const (
	// patience bounds every wait for something that should happen.
	patience = 60 * time.Second
	// roleVariable makes the test binary a program that a test can kill.
	roleVariable = "GODWIT_BROKER_TEST_ROLE"
)

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		// The parked command takes the broker's account from these.
		if err := errors.Join(os.Setenv("BROKER_USERNAME", testUser), os.Setenv("BROKER_PASSWORD", testPassword)); err != nil {
			panic(err)
		}
		// Most of these tests wait for a broker or a timer, so more of them than
		// there are cores can run at once. The command line still has the last word.
		if err := flag.Set("test.parallel", "8"); err != nil {
			panic(err)
		}
		goleak.VerifyTestMain(m)
		return
	}
	go func() {
		// Standard input closes when the tests end, however they end.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	if role == "nats" {
		port, _ := strconv.Atoi(os.Args[2])
		s, err := newNATS(&server.Options{StoreDir: os.Args[1], Port: port})
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println("listening on", s.Addr())
		select {}
	}
	if daemon.NewCommand(daemon.Godwit).Execute() != nil {
		os.Exit(1)
	}
}

func newNATS(options *server.Options) (*server.Server, error) {
	options.Host, options.JetStream, options.NoSigs = "127.0.0.1", true, true
	if options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	s.Start()
	if !s.ReadyForConnections(patience) {
		s.Shutdown()
		return nil, fmt.Errorf("nats-server is not ready on port %d", options.Port)
	}
	return s, nil
}

// logBuffer is written by a proxy while a test reads it.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// proxy is a running godwit-broker.
type proxy struct {
	address string
	log     *logBuffer
	// stop drains it, as a signal would, and waits.
	stop func()
}

// proxyFlags keeps a proxy away from every port that the test did not open.
func proxyFlags(t *testing.T, flags []string) []string {
	all := []string{"--port=0", "--otel-sdk-disabled", "--log-level=debug", "--data-dir=" + t.TempDir()}
	if node, err := findRabbit(); err == nil {
		all = append(all, "--stream-port="+strconv.Itoa(node.streamPort))
	}
	return append(all, flags...)
}

// startProxy runs the command inside the test process.
func startProxy(t *testing.T, flags ...string) *proxy {
	t.Helper()
	p := &proxy{log: new(logBuffer)}
	out, in := io.Pipe()
	command := daemon.NewCommand(daemon.Godwit)
	command.SetArgs(proxyFlags(t, flags))
	command.SetOut(in)
	command.SetErr(p.log)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		done <- command.ExecuteContext(ctx)
		in.Close()
	}()
	p.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("the proxy ended with: %v", err)
		}
	})
	t.Cleanup(func() {
		p.stop()
		if t.Failed() {
			t.Logf("the proxy's log:\n%s", withoutDebug(p.log.String()))
		}
	})
	p.address = readAddress(t, out)
	return p
}

func withoutDebug(log string) string {
	var kept strings.Builder
	for line := range strings.Lines(log) {
		if !strings.Contains(line, `"level":"DEBUG"`) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func readAddress(t *testing.T, out io.Reader) string {
	t.Helper()
	line, err := bufio.NewReader(out).ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		t.Fatalf("the program printed %q, not its address: %v", line, err)
	}
	return address
}

// process is the test binary in one of its roles.
type process struct {
	*exec.Cmd
	address string
}

func startProcess(t *testing.T, role string, args ...string) *process {
	t.Helper()
	log := new(logBuffer)
	p := &process{Cmd: exec.Command(os.Args[0], args...)}
	p.Env = append(os.Environ(), roleVariable+"="+role)
	p.Stderr = log
	_, err := p.StdinPipe()
	check(t, err)
	out, err := p.StdoutPipe()
	check(t, err)
	check(t, p.Start())
	t.Cleanup(func() {
		p.kill()
		if text := log.String(); strings.Contains(text, "DATA RACE") || strings.Contains(text, "panic:") || t.Failed() {
			t.Errorf("the %s process wrote:\n%s", role, withoutDebug(text))
		}
	})
	p.address = readAddress(t, out)
	return p
}

func (p *process) kill() {
	// Both fail if it has already ended.
	_ = p.Process.Kill()
	_ = p.Wait()
}

var httpClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

func fetch(t *testing.T, client *http.Client, method, url, authorization, body string) (code int, reply string) {
	t.Helper()
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	check(t, err)
	request.Header.Set("Authorization", authorization)
	response, err := client.Do(request)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(text)
}

func (p *proxy) metrics(t *testing.T) string {
	t.Helper()
	_, text := fetch(t, httpClient, http.MethodGet, "http://"+p.address+"/metrics", "", "")
	return text
}

func (p *proxy) awaitMetric(t *testing.T, format string, args ...any) {
	t.Helper()
	line := "godwit_broker_" + fmt.Sprintf(format, args...)
	eventually(t, line, func() bool { return strings.Contains(p.metrics(t), "\n"+line+"\n") })
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for: %s", what)
		}
	}
}
