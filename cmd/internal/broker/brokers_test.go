package broker_test

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/godwit/godwit/internal/arkepb"
)

const (
	rabbitScript = "../../../scripts/rabbitmq.sh"
	// The account's characters need escaping in a URL.
	testUser     = "us@r one"
	testPassword = "s3cr:t/p@ss#%+"
)

// rabbitNode is the node that scripts/rabbitmq.sh runs.
type rabbitNode struct{ port, streamPort, adminPort int }

var findRabbit = sync.OnceValues(func() (rabbitNode, error) {
	if err := exec.Command(rabbitScript, "status").Run(); err != nil {
		return rabbitNode{}, err
	}
	dir := os.Getenv("GODWIT_RABBITMQ_DIR")
	if dir == "" {
		dir = filepath.Join(os.TempDir(), fmt.Sprint("godwit-rabbitmq-", os.Getuid()))
	}
	text, err := os.ReadFile(filepath.Join(dir, "node.env"))
	ports := make(map[string]int)
	for line := range strings.FieldsSeq(string(text)) {
		name, value, _ := strings.Cut(line, "=")
		ports[name], _ = strconv.Atoi(value)
	}
	return rabbitNode{ports["AMQP_PORT"], ports["STREAM_PORT"], ports["MANAGEMENT_PORT"]}, err
})

func needRabbit(t *testing.T) rabbitNode {
	t.Helper()
	node, err := findRabbit()
	if err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("RabbitMQ is not running; start it with `make rabbitmq`: %v", err)
		}
		t.Skip("RabbitMQ is not running; start it with `make rabbitmq`")
	}
	return node
}

// manage calls the management API as the node's administrator.
func (n rabbitNode) manage(t *testing.T, method, body string, segments ...string) string {
	t.Helper()
	target := fmt.Sprintf("http://127.0.0.1:%d/api", n.adminPort)
	for _, segment := range segments {
		target += "/" + url.PathEscape(segment)
	}
	code, reply := fetch(t, httpClient, method, target, "Basic "+base64.StdEncoding.EncodeToString([]byte("guest:guest")), body)
	if code >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %d %s", method, target, code, reply)
	}
	return reply
}

// addingUser keeps tests from creating the user at once, which RabbitMQ refuses.
var addingUser sync.Mutex

func (n rabbitNode) addUser(t *testing.T) {
	t.Helper()
	addingUser.Lock()
	defer addingUser.Unlock()
	n.manage(t, http.MethodPut, fmt.Sprintf(`{"password":%q,"tags":"management"}`, testPassword), "users", testUser)
}

// rabbitConfig makes a virtual host that lasts as long as the test.
func rabbitConfig(t *testing.T) *arkepb.ConnectionConfiguration {
	t.Helper()
	node, tenant := needRabbit(t), "test/+% "+rand.Text()
	node.manage(t, http.MethodPut, "{}", "vhosts", tenant)
	t.Cleanup(func() { node.manage(t, http.MethodDelete, "", "vhosts", tenant) })
	node.addUser(t)
	node.manage(t, http.MethodPut, `{"configure":".*","write":".*","read":".*"}`, "permissions", tenant, testUser)
	return &arkepb.ConnectionConfiguration{
		Provider: "amqp091", Host: "127.0.0.1", Port: int32(node.port), Tenant: tenant, ClientName: "test",
		Credentials: &arkepb.Credentials{Username: testUser, Password: testPassword},
	}
}

func embeddedConfig(*testing.T) *arkepb.ConnectionConfiguration {
	return &arkepb.ConnectionConfiguration{Provider: "nats"}
}

// natsConfig starts a NATS server with a port and an account.
func natsConfig(t *testing.T) *arkepb.ConnectionConfiguration {
	t.Helper()
	s, err := newNATS(&server.Options{StoreDir: t.TempDir(), Username: testUser, Password: testPassword})
	check(t, err)
	t.Cleanup(s.Shutdown)
	return &arkepb.ConnectionConfiguration{
		Provider: "nats", Host: "127.0.0.1", Port: portOf(s.Addr().String()),
		Credentials: &arkepb.Credentials{Username: testUser, Password: testPassword},
	}
}

func portOf(address string) int32 { return int32(netip.MustParseAddrPort(address).Port()) }

// onRemoteBrokers runs a test against each broker that is reached over TCP.
func onRemoteBrokers(t *testing.T, test func(*testing.T, *arkepb.ConnectionConfiguration)) {
	t.Parallel()
	t.Run("amqp091", func(t *testing.T) { t.Parallel(); test(t, rabbitConfig(t)) })
	t.Run("nats", func(t *testing.T) { t.Parallel(); test(t, natsConfig(t)) })
}

// A link relays TCP to a loopback port, and can be cut or stalled.
type link struct {
	port     int32
	listener net.Listener
	accepted atomic.Int64
	// flow is write-locked to stall what goes to the broker, and replies to
	// stall what comes from it.
	flow, replies sync.RWMutex

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

// newLink terminates TLS if config is not nil.
func newLink(t *testing.T, to int32, config *tls.Config) *link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	l := &link{port: portOf(listener.Addr().String()), listener: listener}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	t.Cleanup(func() {
		listener.Close()
		l.setDown(true)
	})
	go l.serve(listener, to)
	return l
}

func (l *link) serve(listener net.Listener, to int32) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		l.accepted.Add(1)
		go l.relay(near, to)
	}
}

// via puts a link between the proxy and the broker of config.
func via(t *testing.T, config *arkepb.ConnectionConfiguration) *link {
	l := newLink(t, config.GetPort(), nil)
	if config.GetProvider() == "amqp091" {
		config.AdminPort = int32(needRabbit(t).adminPort)
	}
	config.Port = l.port
	return l
}

func (l *link) relay(near net.Conn, to int32) {
	defer near.Close()
	far, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", to))
	if err != nil {
		return
	}
	defer far.Close()
	l.mu.Lock()
	down := l.down
	l.conns = append(l.conns, near, far)
	l.mu.Unlock()
	if down {
		return
	}
	go func() {
		_, _ = io.Copy(stallable{near, &l.replies}, far)
		near.Close()
	}()
	_, _ = io.Copy(stallable{far, &l.flow}, near)
}

type stallable struct {
	to   io.Writer
	flow *sync.RWMutex
}

func (s stallable) Write(p []byte) (int, error) {
	s.flow.RLock()
	defer s.flow.RUnlock()
	return s.to.Write(p)
}

// setDown drops every connection, and while down, new ones too.
func (l *link) setDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
	for _, conn := range l.conns {
		conn.Close()
	}
	l.conns = nil
}
