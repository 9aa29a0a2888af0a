//go:build !race

package codec

const defaultCases = 900
