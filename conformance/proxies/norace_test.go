//go:build !race

package proxies

const defaultRestarts = 50
