package main

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

const shopExample = "../../examples/shop"

// startShop builds and starts the example's server, and returns its address.
func startShop(t *testing.T) string {
	t.Helper()
	bin := t.TempDir()
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", bin, ".")
	build.Dir = shopExample
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	server := exec.CommandContext(t.Context(), filepath.Join(bin, "shop"), "-listen", "127.0.0.1:0")
	stdout, err := server.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the test's context has killed it
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimPrefix(strings.TrimSpace(line), "listening on ")
}

func TestShopExample(t *testing.T) {
	t.Parallel()
	address := startShop(t)
	load := func(code int, flags ...string) string {
		p := newProcess(t, append([]string{"load", address}, flags...)...)
		p.Dir = shopExample
		stdout, _ := p.exits(code)
		return stdout
	}
	loadtest.WantText(t, load(0, "--config=load.yaml"), "[OK]   2000 responses", "10 made in the setup", "pass  unmet=0", "buy/Track to the first  200")

	var saved strings.Builder
	for _, flags := range []string{"--protocol=lean", "--protocol=grpc-web", "--protocol=connect --codec=json --http=1.1"} {
		saved.WriteString(load(0, strings.Fields("--config=load.yaml -n50 -Ojson "+flags)...))
	}
	merged, _ := newProcess(t, "report", "-Ojson", "--threshold=browse/Get.count=120", "--threshold=buy.count=30", "-").reading(saved.String()).exits(0)
	if res := parseResult(t, merged); res.Steps[3].Messages.Gap.Count != 60 || res.Expectations[0].Checked != 120 || res.Setup != 30 {
		t.Errorf("merged steps %+v, expectations %+v, setup %d", res.Steps, res.Expectations, res.Setup)
	}

	loadtest.WantText(t, load(2, "--insecure", "--call=shop.Catalog/Get", `-d{"id":"tea"}`, "-n5", "--expect=reply.cents > 1000"),
		"[OK]   5 responses", "[5 of 5]   reply.cents > 1000", `"name":"Green tea"`, "FAIL  unmet=0 (5)")
}
