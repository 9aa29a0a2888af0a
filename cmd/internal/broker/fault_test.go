//go:build unix

package broker_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/arkepb"
)

// TestNothingConfirmedIsLost is not parallel with other tests, since it stops
// the RabbitMQ node that they share. "make broker-faults" runs its long form,
// which has more messages and adds a cluster and disks that fill.
func TestNothingConfirmedIsLost(t *testing.T) {
	total := int64(3000)
	brokers := map[string]func(*testing.T, int64){"amqp091": rabbitFaults, "nats": natsFaults, "embedded": embeddedFaults}
	if text := os.Getenv("GODWIT_BROKER_FAULTS"); text != "" {
		asked, err := strconv.ParseInt(text, 10, 64)
		if err != nil || asked < total {
			t.Fatalf("GODWIT_BROKER_FAULTS is %q; want a number of messages from %d", text, total)
		}
		total = asked
		brokers["cluster"] = rabbitClusterFaults
		brokers["full disk"] = fullDiskFaults
	}
	for name, faults := range brokers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			faults(t, total)
		})
	}
}

// commonFaults are those of the proxy and its clients.
func (f *flow) commonFaults() []fault {
	return []fault{
		{"kill the proxy", f.killProxy},
		{"restart the proxy", f.restartProxy},
		// The stalled workers abandon their calls when any fault is over.
		{"drop the workers", func() {}},
	}
}

func cut(l *link) fault {
	return fault{"cut the link", func() {
		l.setDown(true)
		time.Sleep(time.Second)
		l.setDown(false)
	}}
}

func rabbitFaults(t *testing.T, total int64) {
	config := rabbitConfig(t)
	link := via(t, config)
	restart := func(stop string) func() {
		return func() {
			for _, action := range []string{stop, "start"} {
				if out, err := exec.Command(rabbitScript, action).CombinedOutput(); err != nil {
					t.Fatalf("rabbitmq.sh %s: %v\n%s", action, err, out)
				}
			}
		}
	}
	f := newFlow(t, config, total)
	f.declare(config)
	f.run(append(f.commonFaults(), cut(link), fault{"kill the broker", restart("kill")}, fault{"restart the broker", restart("halt")})...)
}

func natsFaults(t *testing.T, total int64) {
	dir := t.TempDir()
	broker := startProcess(t, "nats", dir, "0")
	port := portOf(broker.address)
	config := &arkepb.ConnectionConfiguration{Provider: "nats", Host: "127.0.0.1", Port: port}
	link := via(t, config)
	f := newFlow(t, config, total)
	f.declare(config)
	f.run(append(f.commonFaults(), cut(link), fault{"kill the broker", func() {
		broker.kill()
		startProcess(t, "nats", dir, strconv.Itoa(int(port)))
	}})...)
}

// Killing or restarting a proxy does the same to its embedded broker.
func embeddedFaults(t *testing.T, total int64) {
	config := embeddedConfig(t)
	f := newFlow(t, config, total, fmt.Sprint("--max-store-size=", total*flowBody/4))
	f.declare(config)
	f.run(append(f.commonFaults(), fault{"fill the store", func() {
		f.refused.Store(0)
		f.allowed.Store(total)
		f.await("refusals", &f.refused, 1)
		f.allow(0)
		// The workers must be able to subscribe to a store that was opened full.
		f.restartProxy()
	}})...)
}

// Here something else fills the embedded broker's volume.
func fullDiskFaults(t *testing.T, total int64) {
	config, disk := embeddedConfig(t), mountVolume(t, 64<<20+total*flowBody)
	f := newFlow(t, config, total, "--data-dir="+filepath.Join(disk.dir, "data"))
	f.declare(config)
	meetFullDisk := func() {
		eventually(t, "the store to set space aside again", func() bool {
			info, err := os.Stat(filepath.Join(disk.dir, "data", "RESERVE"))
			return err == nil && info.Size() >= 4<<20
		})
		disk.fill()
		f.refused.Store(0)
		f.allow(total / 20)
		f.await("refusals", &f.refused, 1)
	}
	f.run(
		fault{"fill the disk, and drain it after a kill", func() {
			meetFullDisk()
			f.killProxy()
			f.stalled.Store(false)
			f.await("progress on a full disk", &f.accounted, f.accounted.Load()+1)
			disk.free()
		}},
		fault{"take all space as it comes free", func() {
			f.allow(total / 20)
			f.stalled.Store(false)
			for end := time.Now().Add(3 * time.Second); time.Now().Before(end); time.Sleep(time.Millisecond) {
				disk.fill()
			}
			disk.free()
		}},
		fault{"restart the proxy on a full disk", func() {
			meetFullDisk()
			disk.fill()
			f.restartProxy()
			disk.free()
		}},
	)
}

// The proxy stays with the first node, and the queues are led by the second.
func rabbitClusterFaults(t *testing.T, total int64) {
	nodes := startRabbitCluster(t, 3)
	config := nodes[0].config()
	leader := proto.CloneOf(config)
	leader.Port = int32(nodes[1].port)
	f := newFlow(t, config, total)
	f.declare(leader)
	lose := func(node *privateRabbit, stop func()) func() {
		return func() {
			stop()
			f.stalled.Store(false)
			f.await("confirms on two nodes", &f.confirmed, f.allow(total/20))
			node.resume()
		}
	}
	f.run(
		fault{"kill the second node", lose(nodes[1], nodes[1].kill)},
		fault{"restart the third node", lose(nodes[2], nodes[2].halt)},
		fault{"kill the proxy", f.killProxy},
		fault{"raise the disk alarm", func() {
			nodes[1].control("set_disk_free_limit", "1000000GB")
			f.stalled.Store(false)
			f.allow(total / 20)
			eventually(t, "a blocked connection", func() bool {
				return strings.Contains(nodes[0].manage(t, http.MethodGet, "", "connections"), `"state":"blocked"`)
			})
			nodes[1].control("set_disk_free_limit", "50MB")
		}},
	)
}
