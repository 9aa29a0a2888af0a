//go:build unix

package jetstream

import "golang.org/x/sys/unix"

func measureVolume(dir string) (volume, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return volume{}, err
	}
	return volume{size: bytesOf(stat.Blocks, stat.Bsize), free: bytesOf(stat.Bavail, stat.Bsize)}, nil
}

// bytesOf is generic because the types of these fields differ between systems.
func bytesOf[Count, Size int32 | uint32 | int64 | uint64](blocks Count, blockSize Size) int64 {
	return int64(min(float64(blocks)*float64(blockSize), unlimited))
}
