//go:build unix

package main

import (
	"os"
	"syscall"
)

// polledStdin is standard input, read through the runtime's poller. A blocking read would keep
// the worker's one processor for up to 10 ms of each run, until the runtime noticed.
func polledStdin() *os.File {
	if info, err := os.Stdin.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 || syscall.SetNonblock(syscall.Stdin, true) != nil {
		return os.Stdin
	}
	return os.NewFile(uintptr(syscall.Stdin), "stdin")
}
