//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/demo/flexpb"
	"github.com/godwit/godwit/internal/test/testcert"
)

// served is `godwit serve` in a process of its own.
type served struct {
	*exec.Cmd
	address string
	rest    *bufio.Reader // standard output after the address
}

// serveArgs listens on a free port, unless args say where.
func serveArgs(args []string) []string {
	if slices.Contains(args, "--listen") {
		return append([]string{"serve"}, args...)
	}
	return append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)
}

func startServe(t *testing.T, args ...string) *served {
	t.Helper()
	s := &served{Cmd: newProcess(t, serveArgs(args)...).Cmd}
	s.Stdout = nil
	stdout, err := s.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := s.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = s.Process.Kill(), s.Wait() }) // the test may have ended it already
	s.rest = bufio.NewReader(stdout)
	line, err := s.rest.ReadString('\n')
	if err != nil {
		t.Fatalf("no address was printed: %v", err)
	}
	s.address = strings.TrimSpace(line)
	return s
}

// commands returns the first n indented lines of the greeting.
func (s *served) commands(t *testing.T, n int) (commands []string) {
	t.Helper()
	for len(commands) < n {
		line, err := s.rest.ReadString('\n')
		if err != nil {
			t.Fatalf("after %q: %v", commands, err)
		}
		if strings.HasPrefix(line, "  ") {
			commands = append(commands, strings.TrimSpace(line))
		}
	}
	return commands
}

func (s *served) dial(t *testing.T, options ...godwit.DialOption) *godwit.ClientConn {
	t.Helper()
	conn, err := godwit.NewClient(s.address, append(options, godwit.WithTransportCredentials(insecure.NewCredentials()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestServePrintsCommandsThatWork(t *testing.T) {
	id := testcert.New(t)
	// The greeting names the client's files relative to where it is pasted.
	dir := t.TempDir()
	if err := errors.Join(os.Symlink(id.CertFile, filepath.Join(dir, "client.pem")), os.Symlink(id.KeyFile, filepath.Join(dir, "client-key.pem"))); err != nil {
		t.Fatal(err)
	}
	sockets, err := os.MkdirTemp("", "s") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(sockets)
	marked := loadtest.File(t, "marked.pem", "\ufeff"+readText(t, id.CertFile)) // as Windows editors save it
	for name, c := range map[string]struct {
		args     []string
		commands int
	}{
		"plaintext":             {nil, 3},
		"unix socket":           {[]string{"--listen", "unix:" + filepath.Join(sockets, "it's here")}, 3},
		"mutual TLS and HTTP/3": {[]string{"--cert", marked, "--key", id.KeyFile, "--client-ca", marked, "--http3"}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServe(t, c.args...)
			for _, line := range s.commands(t, c.commands) {
				if _, err := exec.LookPath("curl"); err != nil && strings.HasPrefix(line, "curl") && os.Getenv("CI") != "true" {
					t.Logf("curl is not installed, so this was not run: %s", line)
					continue
				}
				shell := exec.CommandContext(t.Context(), "sh", "-c", line)
				shell.Dir, shell.Env = dir, s.Env
				if output, err := shell.CombinedOutput(); err != nil || !strings.Contains(string(output), `"hello"`) {
					t.Errorf("%s: %v\n%s", line, err, output)
				}
				if anonymous := strings.Replace(line, "--cert client.pem --key client-key.pem", "", 1); anonymous != line {
					shell := exec.CommandContext(t.Context(), "sh", "-c", anonymous)
					shell.Env = s.Env
					if output, err := shell.CombinedOutput(); err == nil {
						t.Errorf("a client without a certificate was served: %s\n%s", anonymous, output)
					}
				}
			}
		})
	}
}

func TestServeSpeaksEveryProtocol(t *testing.T) {
	s := startServe(t, "--pprof", "127.0.0.1:0")
	request := demo.ComplexRequest()
	for name, option := range map[string]godwit.DialOption{
		"gRPC": godwit.WithProtocol(godwit.GRPC), "gRPC-Web": godwit.WithProtocol(godwit.GRPCWeb),
		"Connect": godwit.WithProtocol(godwit.Connect), "Twirp": godwit.WithProtocol(godwit.Twirp), "lean": godwit.WithLean(),
	} {
		conn := s.dial(t, option)
		reply, err := flexpb.NewFlexServiceClient(conn).NormalRPC(t.Context(), request)
		if err != nil || !proto.Equal(reply.GetMsg(), request.GetMsg()) {
			t.Fatalf("%s: %v, %v", name, reply, err)
		}
		if transport := conn.Snapshot().Connections[0].Transport; (transport == "lean") != (name == "lean") {
			t.Errorf("%s went over %s", name, transport)
		}
	}
	if _, err := echopb.NewEchoClient(s.dial(t)).Unary(t.Context(), new(echopb.Message), grpc.UseCompressor("gzip")); err != nil {
		t.Errorf("gzip: %v", err)
	}

	url := strings.TrimPrefix(s.commands(t, 4)[3], "go tool pprof ")
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(strings.TrimSuffix(url, "profile") + "heap")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("pprof answered %s", response.Status)
	}
}

func TestServeDrainsOnSignals(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			s := startServe(t, "--drain-timeout", "5m")
			conn := s.dial(t)
			stream, err := echopb.NewEchoClient(conn).Bidi(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			exchange := func() {
				t.Helper()
				sendErr := stream.Send(&echopb.Message{Text: "still there"})
				if reply, err := stream.Recv(); reply.GetText() != "still there" {
					t.Fatalf("got %v, %v, %v", reply, sendErr, err)
				}
			}
			exchange()
			watching, stopWatching := context.WithCancel(t.Context())
			defer stopWatching()
			watch, err := grpc_health_v1.NewHealthClient(conn).Watch(watching, &grpc_health_v1.HealthCheckRequest{Service: "flex.FlexService"})
			if err != nil {
				t.Fatal(err)
			}
			if health, err := watch.Recv(); health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
				t.Fatalf("before the signal: %v, %v", health, err)
			}

			if err := s.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			if health, err := watch.Recv(); health.GetStatus() != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
				t.Fatalf("after the signal: %v, %v", health, err)
			}
			stopWatching()
			exchange()
			if err := stream.CloseSend(); err != nil {
				t.Fatal(err)
			}
			if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
				t.Errorf("the stream ended with %v", err)
			}
			if err := s.Wait(); err != nil {
				t.Errorf("serve ended with %v", err)
			}
		})
	}
}

func TestServeCancelsCallsThatOutlastTheDrain(t *testing.T) {
	s := startServe(t, "--drain-timeout", "10ms")
	stream, err := echopb.NewEchoClient(s.dial(t)).Bidi(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	sendErr := stream.Send(new(echopb.Message))
	if _, err := stream.Recv(); err != nil {
		t.Fatal(sendErr, err)
	}
	if err := errors.Join(s.Process.Signal(syscall.SIGTERM), s.Wait()); err != nil {
		t.Fatal(err)
	}
	if _, err := stream.Recv(); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestServeNamesWhatIsWrong(t *testing.T) {
	id := testcert.New(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	for want, args := range map[string][]string{
		"--cert and --key go together": {"--cert", id.CertFile},
		"--client-ca needs":            {"--client-ca", id.CertFile},
		"--http3 needs --cert":         {"--http3"},
		"--listen needs":               {"--listen", ""},
		"missing port":                 {"--listen", "localhost"},
		"absent.pem":                   {"--cert", "absent.pem", "--key", id.KeyFile},
		"holds no PEM certificate":     {"--cert", id.CertFile, "--key", id.KeyFile, "--client-ca", id.KeyFile},
		"--listen: listen tcp":         {"--listen", taken.Addr().String()},
		"--pprof: listen tcp":          {"--pprof", taken.Addr().String()},
	} {
		root := newRootCommand()
		root.SetArgs(serveArgs(args))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		if err := root.ExecuteContext(ctx); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", args, err, want)
		}
		cancel()
	}
}
