package broker_test

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/godwit/godwit/internal/arkepb"
)

// A privateRabbit is a node that belongs to one test, which may therefore stop
// it. It keeps its ports and its data until the test ends.
type privateRabbit struct {
	rabbitNode
	t   *testing.T
	dir string
	// seed is the directory of the node that it joins, if any.
	seed string
}

// startPrivateRabbit starts a node, which takes several seconds.
func startPrivateRabbit(t *testing.T) *privateRabbit {
	t.Helper()
	return startRabbitCluster(t, 1)[0]
}

// startRabbitCluster returns nodes that have formed one cluster. A quorum queue
// that is declared afterwards has a member on each of three.
func startRabbitCluster(t *testing.T, size int) []*privateRabbit {
	t.Helper()
	// The shared node shows that RabbitMQ is installed and that its tests are wanted.
	needRabbit(t)
	var nodes []*privateRabbit
	seed := ""
	for range size {
		node := &privateRabbit{t: t, dir: filepath.Join(t.TempDir(), "node"), seed: seed}
		t.Cleanup(func() { node.script("stop") })
		node.script("start")
		node.readSettings()
		nodes = append(nodes, node)
		seed = nodes[0].dir
	}
	eventually(t, "every node to join", func() bool {
		var members []struct{ Name string }
		check(t, json.Unmarshal([]byte(nodes[0].manage(t, http.MethodGet, "", "nodes")), &members))
		return len(members) == size
	})
	return nodes
}

func (n *privateRabbit) script(args ...string) {
	n.t.Helper()
	script := exec.Command(rabbitScript, args...)
	script.Env = append(os.Environ(), "GODWIT_RABBITMQ_DIR="+n.dir, "GODWIT_RABBITMQ_JOIN="+n.seed)
	if output, err := script.CombinedOutput(); err != nil {
		n.t.Fatalf("rabbitmq.sh %s: %v\n%s", args, err, output)
	}
}

func (n *privateRabbit) readSettings() {
	n.t.Helper()
	text, err := os.ReadFile(filepath.Join(n.dir, "node.env"))
	check(n.t, err)
	ports := map[string]*int{"AMQP_PORT": &n.port, "STREAM_PORT": &n.streamPort, "MANAGEMENT_PORT": &n.adminPort}
	for line := range strings.FieldsSeq(string(text)) {
		name, value, _ := strings.Cut(line, "=")
		if port := ports[name]; port != nil {
			*port, err = strconv.Atoi(value)
			check(n.t, err)
		}
	}
}

// halt shuts the node down cleanly, as SIGTERM does, and waits for its end.
func (n *privateRabbit) halt() { n.script("halt") }

// kill ends the node with SIGKILL.
func (n *privateRabbit) kill() { n.script("kill") }

// resume starts the node again after halt or kill.
func (n *privateRabbit) resume() { n.script("start") }

// control runs rabbitmqctl.
func (n *privateRabbit) control(args ...string) { n.script(append([]string{"ctl"}, args...)...) }

// config makes a virtual host. For another member of the same cluster, change
// the port in a copy.
func (n *privateRabbit) config() *arkepb.ConnectionConfiguration {
	n.t.Helper()
	tenant := "test/+% " + rand.Text()
	n.manage(n.t, http.MethodPut, "{}", "vhosts", tenant)
	n.addUser(n.t)
	n.manage(n.t, http.MethodPut, `{"configure":".*","write":".*","read":".*"}`, "permissions", tenant, testUser)
	return &arkepb.ConnectionConfiguration{
		Provider: "amqp091", Host: "127.0.0.1", Port: int32(n.port), Tenant: tenant, ClientName: "test",
		Credentials: &arkepb.Credentials{Username: testUser, Password: testPassword},
	}
}
