package main

import (
	"os"
	"syscall"
)

// peakOf gives the largest resident size of a process, in bytes.
func peakOf(state *os.ProcessState) int64 { return state.SysUsage().(*syscall.Rusage).Maxrss << 10 }
