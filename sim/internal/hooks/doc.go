// Package hooks holds everything in csisim that depends on the internals of Go or of a library: every go:linkname,
// every replaced global, and every parser of the runtime's tracebacks.
//
// Upstream code logs, panics, exits and draws random numbers through globals that take no context, so there is no
// supported way to give each simulated process its own. None of these tricks is covered by a compatibility promise,
// and most would fail silently, as runs that do not repeat. [Install] therefore tries each of them out before the
// first run, and returns an error that names the dependency that has changed.
//
// Importing this package changes nothing. The changes are made in three stages:
//
//   - [Install] makes those that last until the program ends. They behave as before for goroutines outside a run.
//   - [BeginRun] makes those that last for one run.
//   - [PrepareController] and [InstallFeatureGates] make those that only some processes need.
package hooks
