//go:build !race

package hooks

func useOneCoreUnderRace() (restore func()) { return func() {} }
