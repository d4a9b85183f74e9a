// Package campaign makes the runs of a search, in this process or in workers, and gathers them in a report.
//
// A [Campaign] gives a search one stream of choices after another. Findings are grouped by cause. The first of each
// group is replayed to confirm it and shrunk to a script, and the search goes on.
//
// Runs are numbered from 1. Half of them are random (plan.go). The others are systematic: each adds one perturbation to
// an earlier run (tree.go), the most promising first (frontier.go). A run's choices depend only on the seed and on its
// number, and results are counted in the order of their numbers. So neither timing nor the number of workers or shards
// changes a report.
//
// [Serve] is the far end of a worker, and [Merge] joins the reports of shards.
package campaign
