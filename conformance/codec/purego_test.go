//go:build purego

package codec

const hasFastPath = false
