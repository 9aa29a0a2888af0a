package jetstream

import "golang.org/x/sys/windows"

func measureVolume(dir string) (volume, error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return volume{}, err
	}
	var free, size uint64
	if err := windows.GetDiskFreeSpaceEx(path, &free, &size, nil); err != nil {
		return volume{}, err
	}
	return volume{size: int64(min(size, unlimited)), free: int64(min(free, unlimited))}, nil
}
