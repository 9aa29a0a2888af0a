package proxies

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// A proxy has two sockets in its directory. It speaks HTTP/1.1 on both sides of
// "h1" and HTTP/2 on both sides of "h2", and keeps its connections to the backends.
// It is told nothing of a restart, and moves a call to the other backend only if it
// could not connect, so that it cannot hide a loss by repeating the call.
type proxy struct {
	name string
	// config takes the directory and the addresses of two backends.
	config string
	flags  []string // the last takes the configuration's path
}

var proxies = []proxy{
	{name: "nginx", flags: []string{"-e", "stderr", "-c"}, config: `
daemon off; master_process off; pid %[1]s/pid; error_log stderr;
user root; # Only root is subject to this, and Debian lacks the group that nginx would choose.
events {}
http {
	access_log off; client_max_body_size 0; keepalive_requests 100000000;
	client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
	upstream http1 { server %[2]s max_fails=0; server %[3]s max_fails=0; keepalive 32; }
	upstream http2 { server %[2]s max_fails=0; server %[3]s max_fails=0; keepalive 32; }
	# Without "non_idempotent", nginx repeats no POST that it has begun to send.
	proxy_next_upstream error;
	grpc_next_upstream error;
	server {
		listen unix:%[1]s/h1;
		location / {
			proxy_pass http://http1; proxy_http_version 1.1; proxy_set_header Connection "";
			proxy_request_buffering off; proxy_buffering off;
		}
	}
	server {
		listen unix:%[1]s/h2 http2;
		location / { grpc_pass grpc://http2; }
	}
}
`},
	{name: "haproxy", flags: []string{"-db", "-f"}, config: `
global
	maxconn 200
	nbthread 1
	log stderr format raw local0
defaults
	mode http
	log global
	option httplog
	option dontlog-normal
	option dontlognull
	timeout connect 30s
	timeout client 60s
	timeout server 60s
	balance roundrobin
	http-reuse always
	retry-on conn-failure
	option redispatch 1
listen http1
	bind unix@%[1]s/h1
	server first %[2]s
	server second %[3]s
listen http2
	bind unix@%[1]s/h2 proto h2
	server first %[2]s proto h2
	server second %[3]s proto h2
`},
}

// start runs the proxy until the test ends, and returns its directory.
func (p proxy) start(t *testing.T, backends [2]*backend) string {
	dir := t.TempDir()
	config := filepath.Join(dir, "config")
	if err := os.WriteFile(config, fmt.Appendf(nil, p.config, dir, backends[0].address, backends[1].address), 0o600); err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), p.find(t), append(p.flags, config)...)
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait() // It was killed.
		if t.Failed() {
			t.Logf("%s logged:\n%s", cmd.Path, withoutRefusals(log.Bytes()))
		}
	})
	for _, socket := range []string{"h1", "h2"} {
		eventually(t, p.name+" to listen", func() bool {
			conn, err := net.Dial("unix", filepath.Join(dir, socket))
			return err == nil && conn.Close() == nil
		})
	}
	return dir
}

// withoutRefusals drops the lines about connections that a stopped backend refused,
// of which every restart causes many.
func withoutRefusals(log []byte) []byte {
	var kept []byte
	for line := range bytes.Lines(log) {
		refused := bytes.Contains(line, []byte("Connection refused"))
		redispatched := bytes.Contains(line, []byte(" 200 ")) && bytes.Contains(line, []byte(" ---- "))
		if !refused && !redispatched {
			kept = append(kept, line...)
		}
	}
	return kept
}

// find prefers the program that install-peers.sh installed. Without any, the test
// is skipped, or fails in CI.
func (p proxy) find(t *testing.T) string {
	peers := os.Getenv("GODWIT_PEERS_DIR")
	if peers == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			t.Fatal(err)
		}
		peers = filepath.Join(cache, "godwit", "peers")
	}
	for _, dir := range []string{filepath.Join(peers, "bin"), "", "/usr/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, p.name)); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is missing; run conformance/install-peers.sh", p.name)
	}
	t.Skipf("%s is missing; run conformance/install-peers.sh", p.name)
	return ""
}
