// Package cores has the benchmark that shows what callers on many cores wait for.
// docs/results.md says how to run and read it.
package cores
