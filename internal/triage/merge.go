package triage

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Report merges and ranks what has been read. With names, it keeps only the failures of objects that have one of them.
func (r *Reader) Report(names ...string) *Report {
	// Lines with more names go first, because they tie the others together.
	groups := slices.Clone(r.groups)
	slices.SortStableFunc(groups, func(a, b *group) int { return b.precision() - a.precision() })
	var merged []*group
	for _, g := range groups {
		if at := slices.IndexFunc(merged, g.belongsTo); at >= 0 {
			merged[at].absorb(g)
		} else {
			own := *g
			own.forms = maps.Clone(g.forms)
			merged = append(merged, &own)
		}
	}
	report := r.report
	for _, g := range merged {
		if slices.ContainsFunc(merged, func(other *group) bool { return g.isCutFrom(other, r.entries) }) {
			continue
		}
		g.Add(Objects{Claim: r.claims[cmp.Or(g.UID, g.Volume)]})
		if len(names) == 0 || slices.ContainsFunc(names, g.Named) {
			report.Failures = append(report.Failures, r.complete(g))
		}
	}
	slices.SortStableFunc(report.Failures, func(a, b Failure) int {
		return cmp.Or(cmp.Compare(b.rank(), a.rank()), cmp.Compare(b.Seen, a.Seen), cmp.Compare(b.Last, a.Last))
	})
	return &report
}

func (g *group) precision() (names int) {
	for _, identifier := range g.identifiers() {
		if identifier != "" {
			names++
		}
	}
	if g.Operation != Call && g.Operation != SyncSnapshot {
		names += 10
	}
	return names
}

// belongsTo reports whether two groups are about the same failure. Lines about it may have no name in common, as when
// one gives a claim's UID and the next its name. They then must have the same error.
func (g *group) belongsTo(other *group) bool {
	sameOperation := g.Operation == other.Operation || g.Operation == Call && other.Operation.onVolume() ||
		g.Operation == SyncSnapshot && (other.Operation == Snapshot || other.Operation == DeleteSnapshot)
	if !sameOperation || g.Cause != other.Cause ||
		!strings.HasPrefix(g.gist, other.gist) && !strings.HasPrefix(other.gist, g.gist) {
		return false
	}
	// A driver logs its error before gRPC gives it a code.
	if g.Code != other.Code && g.Operation != Call {
		return false
	}
	shared, differ := g.compare(&other.Objects)
	return !differ && (shared || g.Cause != driverError || g.Operation == Call ||
		strings.HasPrefix(g.Message, other.Message) || strings.HasPrefix(other.Message, g.Message))
}

// isCutFrom reports whether a group is only the start of another's error, as the last line of an excerpt often is.
func (g *group) isCutFrom(other *group, lastEntry int) bool {
	whole := other.Message
	if other.Code != "" {
		whole = grpcPrefix + other.Code + " desc = " + whole
	}
	_, differ := g.compare(&other.Objects)
	// An error that is wrapped twice may end in the second wrapping, which then has no colon yet.
	return g.Cause == unknown && other.Cause != unknown && g.Operation == other.Operation && !differ &&
		(strings.HasPrefix(whole, g.Message) || g.last.entry == lastEntry && !strings.Contains(g.Message, ": "))
}

func (g *group) absorb(other *group) {
	g.Add(other.Objects)
	g.Component, g.Count = cmp.Or(g.Component, other.Component), max(g.Count, other.Count)
	if len(other.Message) > len(g.Message) && (other.Code != "" || strings.HasPrefix(other.Message, g.Message)) {
		g.Message = other.Message
	}
	g.cover(other.last, other.First, other.Last, other.timed)
	// Lines that name nothing may be about several volumes.
	anonymous := other.identifiers() == [7]string{} && g.identifiers() != [7]string{}
	for f, theirs := range other.forms {
		if own := g.forms[f]; own != nil {
			g.forms[f] = &attempts{own.count + theirs.count, slices.Concat(own.times, theirs.times)}
		} else if !anonymous || other.Operation != Call {
			g.forms[f] = theirs
		}
	}
}

// complete adds what other lines say of a failure.
func (r *Reader) complete(g *group) Failure {
	f := g.Failure
	for _, a := range g.forms {
		if times := slices.Sorted(slices.Values(a.times)); a.count > f.Seen || a.count == f.Seen && slices.Compare(times, f.Times) < 0 {
			f.Seen, f.Times = a.count, times
		}
	}
	f.Count = max(f.Count, f.Seen)
	f.weight = g.weigh(f.Count)
	// The last line of an excerpt is often cut off. Any known error then says more.
	switch mayBeCut := g.last.entry == r.entries && f.Seen == 1; {
	case f.Cause != unknown:
	case mayBeCut && len(r.groups) > 1:
		f.weight = min(f.weight, symptom)
	case !mayBeCut && f.Operation.onVolume() && len(strings.Fields(f.Message)) > 2 && !emptyEnding.MatchString(f.Message):
		f.cause = &quotedOnly
	}
	f.Message = r.credentials.Known(f.Message)
	if !f.Operation.onVolume() {
		success, found := r.succeeded[outcomeKey{f.Operation, f.Handle}]
		f.Objects, f.Recovered = Objects{}, found && success.after(g.last) && f.Cause != driverUnreachable
		return f
	}
	for _, identifier := range f.identifiers() {
		for _, operation := range append([]Operation{f.Operation}, implies[f.Operation]...) {
			success, found := r.succeeded[outcomeKey{operation, identifier}]
			f.Recovered = f.Recovered || found && success.after(g.last) && f.Cause != ForcedDetach
		}
		// The counter covers all causes, so it says little about one that has given way to another.
		if key := (outcomeKey{f.Operation, identifier}); r.counters[key] > f.Count && !r.hasOtherCause(g) {
			f.Count = r.counters[key]
		}
	}
	return f
}

// implies lists the operations whose success shows that of an earlier one.
var implies = map[Operation][]Operation{Attach: {Stage, Mount}, Stage: {Mount}, Unmount: {Unstage}, SyncSnapshot: {Snapshot}}

func (r *Reader) hasOtherCause(g *group) bool {
	return slices.ContainsFunc(r.groups, func(other *group) bool {
		shared, differ := g.compare(&other.Objects)
		return other.Operation == g.Operation && shared && !differ && (other.Cause != g.Cause || other.Code != g.Code)
	})
}

// persistent is the number of attempts from which no failure is routine. With the usual back-off they take a minute.
const persistent = 8

// periodic matches the CSI methods on which no operation waits.
var periodic = regexp.MustCompile(`Stats$|^GetCapacity$|^ListVolumes$|^ControllerGetVolume$`)

func (g *group) weigh(count int) weight {
	w := g.cause.weight
	switch {
	// A second sync often finds that the first has finished the work.
	case g.Cause == NoVolume && (g.Operation == Delete || g.Operation == Release), g.Cause == noAttachment && g.Operation == Detach:
		return routine
	case w == routine && g.Operation.onVolume() && count >= persistent:
		return symptom
	case g.incidental, g.Operation == Call && periodic.MatchString(g.method),
		// Many drivers ship the snapshotter to clusters that have no use for it.
		g.Operation == Watch && strings.Contains(strings.ToLower(g.Message), "snapshot"),
		// Watches and Leases fail whenever an API server restarts.
		(g.Operation == Watch || g.Operation == Lead) && (g.Cause == apiError || g.Cause == plainError || g.Cause == unknown):
		return min(w, aside)
	// A call that the text does not tie to an operation may have nothing to do with the one that fails.
	case g.Operation == Call, !g.Operation.onVolume() && g.Operation != Run:
		return min(w, general)
	}
	return w
}

// rank puts a failure that has passed below every one that lasts and matters.
func (f *Failure) rank() int {
	if f.Recovered && f.weight > aside {
		return 2*int(aside) + 1
	} else if f.Recovered {
		return -1
	}
	return 2 * int(f.weight)
}

// Story returns the failures that make up what happened. It leaves out those that are routine, and those that only
// follow from another or stand beside it.
func (r *Report) Story() (story []Failure) {
	telling := slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.weight > symptom && !f.Recovered })
	for i, f := range r.Failures {
		// What stops a whole component has no place among the operations on volumes, unless it is the main failure.
		if !f.Operation.onVolume() && (i > 0 || f.Recovered) {
			continue
		}
		if f.weight > symptom || f.weight == symptom && !telling && !f.Recovered || f.weight == aside && i == 0 && len(r.Successes) == 0 {
			story = append(story, f)
		}
	}
	return story
}
