// Package schedule decides the order of steps and the faults in each run of a search, and shrinks a run that
// failed into a short script. It knows the cluster only through [Hooks].
//
// # Scheduling a run
//
// A step is one thing that crosses a process boundary: a request, a reply or a watch event. It is free if nothing
// holds it back. Every decision below comes from the run's [sim.Choices], so the same choices give the same run.
//
//  1. The scenario runs as a [Coroutine] (coroutine.go). It takes no steps itself. It only says which action it
//     wants to do next, or what it is waiting for.
//  2. [Draw] makes the run's [Config], and [Run] takes steps until the scenario is over (random.go). It lets each of
//     the user's actions wait for a random number of steps.
//  3. An [Order] picks each step from the free ones (order.go).
//  4. The step may be failed or delayed, or be followed by a crash (faults.go). Every delay and outage ends.
//
// A systematic run (perturbed.go) makes no random choice. The oldest step always goes first, except where one of the
// run's perturbations says otherwise (perturbed_kinds.go). Package perturb lists those. Both kinds of run carry out
// their faults in the same way (injector.go).
//
// # Shrinking a failure
//
// [Shrinker.Shrink] keeps a change only if a new run shows that the failure is still there.
//
//  1. The recorded run becomes a plan (plan.go): an ordering constraint for every step, with the faults, actions
//     and idle times between them. A plan names steps by selector and not by number, so an item keeps its meaning
//     when others are removed.
//  2. Items are removed until none can go (shrink.go). Steps without a constraint are taken oldest first.
//  3. The plan is translated into script commands (line.go).
//  4. The script is rewritten with fewer and simpler commands (simplify.go).
//
// All that the package knows of the script language is in commands.go.
package schedule
