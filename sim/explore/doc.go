// Package explore searches the orders and faults of a scenario for findings.
//
// A [Campaign] gives a [Subject] one stream of choices after another, and gathers what came
// of them in a [Report]:
//
//	report, err := explore.Campaign{Subject: subject, Seed: 1, Runs: 200}.Run(ctx)
//
// Findings are grouped by cause. The first of each group is replayed to confirm it and shrunk
// to a script, and the search goes on. Package scenarios makes subjects, and runs campaigns
// under go test.
//
// Runs are numbered from 1. A run's choices depend on the seed and on its number.
// Results are counted in the order of their
// numbers, so neither timing nor the number of workers changes a report. [Serve] is the far
// end of a worker, and [Merge] joins the reports of shards.
package explore
