// Package explore holds the [Report] of a search: what it found, what it exercised and its verdict.
//
// scenarios.Explore returns a report, and "csisim explore --json" prints one.
package explore
