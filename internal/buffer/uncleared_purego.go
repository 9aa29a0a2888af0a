//go:build purego

package buffer

func uncleared(size int) []byte { return make([]byte, size) }
