// Package browsertest lets tests look at a page in headless Chromium. Only
// tests import it.
package browsertest

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const timeout = 2 * time.Minute

// Find returns the path of Chromium. Without one it skips the test, or fails
// it when CI=true.
func Find(tb testing.TB) string {
	tb.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		tb.Fatal("chromium is not on PATH")
	}
	tb.Skip("chromium is not on PATH")
	return ""
}

// FileURL returns the address of a local file.
func FileURL(tb testing.TB, path string) string {
	tb.Helper()
	absolute, err := filepath.Abs(path)
	if err != nil {
		tb.Fatal(err)
	}
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(absolute)}).String()
}

// DOM loads page, lets its scripts and requests finish, and returns the
// document as HTML. Flags are added to Chromium's command line.
func DOM(tb testing.TB, page string, flags ...string) string {
	tb.Helper()
	return run(tb, page, append([]string{"--dump-dom"}, flags...))
}

// Screenshot returns a PNG of page in a window of the given size.
func Screenshot(tb testing.TB, page string, width, height int, flags ...string) []byte {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "page.png")
	size := fmt.Sprintf("--window-size=%d,%d", width, height)
	run(tb, page, append([]string{"--screenshot=" + path, size, "--hide-scrollbars"}, flags...))
	image, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return image
}

func run(tb testing.TB, page string, flags []string) string {
	tb.Helper()
	browser := Find(tb)
	// Not tb.TempDir: Chromium's child processes may still write to the
	// profile as they exit, and a failed removal there fails the test.
	profile, err := os.MkdirTemp("", "browsertest") //nolint:usetesting // see above
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = os.RemoveAll(profile) })
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + profile, "--virtual-time-budget=10000",
		// Nothing beyond loopback is reachable, by the page or by the browser's own services.
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium refuses to run its sandbox as root
	}
	ctx, cancel := context.WithTimeout(tb.Context(), timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, browser, append(append(args, flags...), page)...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, 10*time.Second
	if err := cmd.Run(); err != nil {
		tb.Fatalf("chromium %s: %v\n%s", page, err, &stderr)
	}
	return stdout.String()
}
