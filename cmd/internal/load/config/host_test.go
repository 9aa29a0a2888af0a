package config

import (
	"testing"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

func TestEndpointSplitsURLsAndLeavesTargets(t *testing.T) {
	for host, want := range map[string]string{
		"a:1": "a:1 ", "dns:///a:1": "dns:///a:1 ", "unix:/run/a": "unix:/run/a ", "unix:80/a": "unix:80/a ", "unix:a/b": "unix:a/b ",
		"a:1/api/": "a:1 /api", "a/x/y z": "a /x/y%20z", "[::1]:1/api": "[::1]:1 /api",
		"http://a": "a:80 ", "HTTP://[::1]/": "[::1]:80 ", "https://a/api": "a /api", "https://a:1": "a:1 ",
	} {
		c := Config{Host: host}
		if target, prefix, err := c.Endpoint(); err != nil || target+" "+prefix != want {
			t.Errorf("%s gave %q, %q, %v; want %q", host, target, prefix, err, want)
		}
	}
	for host, want := range map[string]string{"https://a": "--skipTLS", "http://me:secret@a": "me:xxxxx@a has a user", "http:///a": "must be a name"} {
		_, _, err := (&Config{Host: host, Insecure: true}).Endpoint()
		loadtest.WantError(t, err, want)
	}
}

func TestTheLastOfTwoKeysWinsAndSourcesAreLists(t *testing.T) {
	c, warnings, err := Read(loadtest.File(t, "a.json", "{\"total\": 1,\n\"Total\": 2, \"proto\": [\"a\", \"b\"]}"))
	if err != nil || c.Total != 2 || c.Proto != "a" || len(c.Protos()) != 2 || len(warnings) != 1 {
		t.Fatalf("read %+v, %q, %v", c, warnings, err)
	}
	loadtest.WantText(t, warnings[0], "a.json:2: Total: already set on line 1")
}
