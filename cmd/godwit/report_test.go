package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

const (
	savedResult    = "../internal/load/result/testdata/v1.json"
	savedGhzResult = "../internal/load/result/testdata/ghz-v0.93.json"
)

func TestReportRendersSavedResults(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		args string
		code int
		want string
	}{
		{savedResult, 0, "Latency from when each call was due:"},
		{savedResult + " -O prometheus --threshold count=20", 0, "ghz_run_count{"},
		{savedGhzResult + " --threshold p99.9<1h", 0, "[OK]   20 responses"},
		{savedGhzResult + " -O html", 0, "Latency, for each"},
		{savedGhzResult + " --threshold p50<1ns", 2, "missed p50<1ns"},
		{savedResult + " " + savedGhzResult, 1, "ghz-v0.93.json: a ghz result has no full histogram"},
		{savedResult + " " + savedResult, 1, "is the same run as"},
		{savedResult + " -O xml", 1, `"xml" is not one of summary, csv`},
		{"report.go", 1, "report.go:1: not a JSON result"},
		{"-", 1, "stdin:1: not a JSON result (save one with --format json): it is empty"},
	} {
		stdout, stderr := newProcess(t, strings.Fields("report "+tt.args)...).exits(tt.code)
		loadtest.WantText(t, stdout+stderr, tt.want)
	}
}

func TestSummaryUnderAnotherFormatsNameGivesAWarning(t *testing.T) {
	t.Parallel()
	for flags, warns := range map[string]bool{"r.html": true, "r.JSON": true, "r.txt": false, "r.html -O html": false} {
		args := strings.Fields(flags)
		args[0] = filepath.Join(t.TempDir(), args[0])
		_, stderr := newProcess(t, append([]string{"report", savedResult, "-o"}, args...)...).exits(0)
		if strings.Contains(stderr, "add -O") != warns {
			t.Errorf("-o %s printed %q", flags, stderr)
		}
	}
}

func TestReportToANamedStreamKeepsItsLog(t *testing.T) {
	t.Parallel()
	path := loadtest.File(t, "log", "earlier\n")
	log, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	p := newProcess(t, "report", "-o", "/dev/stdout", savedResult)
	p.Stdout = log
	p.exits(0)
	loadtest.WantText(t, readText(t, path), "earlier\n\nSummary:")
}

// jobPod returns the arguments and the config file of the Kubernetes Job's pods.
func jobPod(t *testing.T, start time.Time) (args []string, config string) {
	t.Helper()
	manifest := strings.Replace(readText(t, "../../deploy/load/job.yaml"), "=START_AT", "="+start.Format(time.RFC3339Nano), 1)
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var object struct {
			Data map[string]string
			Spec struct {
				Template struct {
					Spec struct{ Containers []struct{ Args []string } }
				}
			}
		}
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			t.Fatal(err)
		}
		config += object.Data["load.yaml"]
		for _, container := range object.Spec.Template.Spec.Containers {
			args = container.Args
		}
	}
	return args, config
}

func TestPodsOfTheJobMergeIntoOneReport(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	start := time.Now().Add(time.Second)
	args, config := jobPod(t, start)
	dir := filepath.Dir(loadtest.File(t, "load.yaml", config))
	args = slices.Concat(args, []string{"--warm-up=0", "--duration=300ms", "--duration-stop=wait", "--rps=100", server.Address})
	var pods []*process
	for _, index := range []string{"0", "1", "2"} {
		pod := newProcess(t, args...)
		pod.Dir = dir
		pod.Env = append(pod.Env, "JOB_COMPLETION_INDEX="+index)
		pods = append(pods, pod.start())
	}
	var logs strings.Builder
	for _, pod := range pods {
		_, log := pod.exits(0)
		for line := range strings.Lines(log) {
			if strings.HasPrefix(line, "{") {
				logs.WriteString(line)
			}
		}
	}
	output := filepath.Join(t.TempDir(), "merged.json")
	newProcess(t, "report", "-O", "json", "-o", output, "-").reading(logs.String()).exits(0)
	merged := parseResult(t, readText(t, output))
	distinct := map[string]bool{}
	for _, call := range server.Calls() {
		distinct[call.Messages[0].(interface{ GetText() string }).GetText()] = true
	}
	if merged.Merged != 3 || merged.Count != int64(len(distinct)) || merged.Count+merged.Unsent != 90 || merged.Options.RPS != 300 || merged.Start.Before(start) {
		t.Errorf("%d runs from %v at %d/s: %d calls and %d unsent; the server saw %d distinct requests",
			merged.Merged, merged.Start, merged.Options.RPS, merged.Count, merged.Unsent, len(distinct))
	}
}

func TestReportDoesNotHideWhatARunMissed(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	save := func(code int, flags string) string {
		stdout, _ := newProcess(t, strings.Fields("load --insecure -n 2 -c 1 -O json --call "+echoUnary+" "+flags+" "+server.Address)...).exits(code)
		return loadtest.File(t, "result.json", stdout)
	}
	unmet, allowed := save(2, "--expect false"), save(0, "--expect false --threshold unmet<=2")
	_, stderr := newProcess(t, "report", allowed, unmet).exits(2)
	loadtest.WantText(t, stderr, "missed unmet=0 (2 in "+unmet)
	newProcess(t, "report", allowed).exits(0)

	slow := save(2, "--threshold max<1ns")
	_, stderr = newProcess(t, "report", slow).exits(0)
	loadtest.WantText(t, stderr, "the run missed max<1ns")

	released := loadtest.File(t, "old.json", strings.Replace(readText(t, slow), `"cutOff":0`, `"cutOff":4`, 1))
	_, stderr = newProcess(t, "report", "--threshold", "max<1h", released).exits(0)
	loadtest.WantText(t, stderr, "how long its 4 cut-off calls had waited")
}
