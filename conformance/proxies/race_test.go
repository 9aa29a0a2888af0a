//go:build race

package proxies

// The race detector makes each restart's traffic take ten times as long.
const defaultRestarts = 6
