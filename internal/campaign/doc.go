// Package campaign makes the runs of a search, in this process or in workers, and gathers them in a report.
//
// A [Campaign] gives a search one stream of choices after another. Findings are grouped by cause. The first of each
// group is replayed to confirm it and shrunk to a script, and the search goes on.
//
// Runs are numbered from 1. A run's choices depend only on the seed and on its number, and results are counted in the
// order of their numbers. So neither timing nor the number of workers changes a report.
//
// [Serve] is the far end of a worker, and [Merge] joins the reports of shards.
package campaign
