// Command publish copies the figures in results/ into the documentation, so that
// none is typed. It rewrites what stands between these two lines of a document:
//
//	<!-- bench: KIND SUITE [PATTERN; ...] -->
//	<!-- /bench -->
//
// The kinds are in blocks.go. Patterns pick scenarios as --scenario does. A
// block whose suite has no results is left as it is.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/godwit/godwit/cmd/internal/compare/report"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

func main() {
	results := flag.String("results", "results", "directory with the output of each suite")
	targetFile := flag.String("targets", "targets.yaml", "file of targets")
	documents := flag.String("documents", "../docs/performance.md,../docs/results.md", "documents to rewrite, with commas between them")
	chart := flag.String("chart", "../docs/chart.svg", "file for the headline suite's chart")
	flag.Parse()
	if err := publish(*results, *targetFile, strings.Split(*documents, ","), *chart); err != nil {
		fmt.Fprintln(os.Stderr, "publish:", err)
		os.Exit(1)
	}
}

// charted are the rows of the headline suite in the chart.
const charted = "complex; 8k; 128k; 1m; list; list echoed; ingest; production"

func publish(results, targetFile string, documents []string, chart string) error {
	targets, err := readTargets(targetFile)
	if err != nil {
		return err
	}
	runs, err := readRuns(results)
	if err != nil {
		return err
	}
	for _, document := range documents {
		if err := rewrite(document, runs, targets); err != nil {
			return err
		}
	}
	headline := runs["headline"]
	if headline == nil {
		return nil
	}
	shown := *headline
	shown.Scenarios = pick(headline, charted)
	svg := report.Overview(&shown)
	if svg == "" {
		return nil
	}
	return os.WriteFile(chart, []byte(svg), 0o644)
}

func rewrite(document string, runs map[string]*result.Run, targets map[string][]target) error {
	text, err := os.ReadFile(document)
	if err != nil {
		return err
	}
	filled, stale, err := fill(string(text), runs, targets)
	if err != nil {
		return fmt.Errorf("%s: %w", document, err)
	}
	for _, block := range stale {
		fmt.Println("no results, so left as it was:", block)
	}
	return os.WriteFile(document, []byte(filled), 0o644)
}

func readRuns(dir string) (map[string]*result.Run, error) {
	files, err := filepath.Glob(filepath.Join(dir, "*", "results.json"))
	if err != nil || len(files) == 0 {
		return nil, fmt.Errorf("%s holds no results; run a suite first", dir)
	}
	runs := map[string]*result.Run{}
	for _, file := range files {
		runs[filepath.Base(filepath.Dir(file))], err = result.Load(file)
		if err != nil {
			return nil, err
		}
	}
	return runs, nil
}

const blockEnd = "<!-- /bench -->"

var blockStart = regexp.MustCompile(`(?m)^<!-- bench: (\S+) (\S+) (.*?) ?-->\n`)

// fill returns the document with its blocks rewritten, and the blocks that had no results.
func fill(document string, runs map[string]*result.Run, targets map[string][]target) (filled string, stale []string, err error) {
	var out strings.Builder
	for {
		at := blockStart.FindStringIndex(document)
		if at == nil {
			return out.String() + document, stale, nil
		}
		match := blockStart.FindStringSubmatch(document[at[0]:at[1]])
		line, kind, suite := strings.TrimSpace(match[0]), match[1], match[2]
		body, rest, closed := strings.Cut(document[at[1]:], blockEnd)
		if !closed || blockStart.MatchString(body) {
			return "", nil, fmt.Errorf("%s has no %s", line, blockEnd)
		}
		render := kinds[kind]
		if render == nil {
			return "", nil, fmt.Errorf("%s: unknown kind %q", line, kind)
		}
		b := block{run: runs[suite], targets: targets[suite]}
		if b.run != nil {
			b.scenarios = pick(b.run, match[3])
		}
		if len(b.scenarios) == 0 {
			stale = append(stale, line)
		} else {
			body = render(b) + "\n"
		}
		out.WriteString(document[:at[1]] + body + blockEnd)
		document = rest
	}
}
