//go:build !race

package sim

func spareRaceDetector() (restore func()) { return func() {} }
