//go:build !linux

package main

import "os"

// peakOf is zero, because memory is measured only on Linux.
func peakOf(*os.ProcessState) int64 { return 0 }
