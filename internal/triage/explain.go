package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxOthers     = 5
	longestQuoted = 900
)

// Explain tells the cause in words, or says that the text does not hold it and what else to collect.
func (r *Report) Explain() (text string, causeFound bool) {
	var out strings.Builder
	detail := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&out, "  %s: %s\n", label, text)
		}
	}
	kinds, sizes := r.kinds()
	if len(kinds) == 0 || kinds[0].weight == routine || kinds[0].passesSoon() {
		out.WriteString(r.withoutFailure())
		detail("Collect", "kubectl describe of the pod and the PVC, kubectl get pv,volumeattachment -o yaml, and the logs of the "+
			"driver and its sidecars, at -v=5, from the time of the trouble. If a sidecar has replicas, take the leader's.")
	} else {
		f := kinds[0]
		causeFound = f.cause.who != ""
		if causeFound {
			fmt.Fprintf(&out, "Cause: %s, because %s.\n", f.what(), f.because())
		} else {
			fmt.Fprintf(&out, "Cannot tell the cause. The text shows only that %s: %s.\n", f.what(), f.because())
		}
		detail(f.quotation())
		detail("How often", f.howOften()+"."+alsoFor(sizes[0]))
		if !f.Operation.onVolume() && f.Operation != Run {
			detail("Scope", "this concerns only the container that logs it. The text does not tie it to any volume.")
		}
		if causeFound {
			detail("Who must act", f.cause.who+".")
		}
		if f.cause.collect != "" {
			detail("Collect", f.cause.collect+".")
		}
		kinds, sizes = kinds[1:], sizes[1:]
	}
	if len(kinds) > 0 {
		out.WriteString("\nAlso in the text:\n")
	}
	for i, f := range kinds[:min(len(kinds), maxOthers)] {
		what := f.what()
		label, quoted := f.quotation()
		fmt.Fprintf(&out, "  %s%s: %s (%s).%s\n", strings.ToUpper(what[:1]), what[1:], f.because(), f.howOften(), alsoFor(sizes[i]))
		if quoted != "" && (f.Code != "" || f.Cause == unknown || f.Cause == plainError || f.Cause == apiError || f.Operation == Watch) {
			fmt.Fprintf(&out, "    %s: %s\n", label, quoted)
		}
	}
	if len(kinds) > maxOthers {
		fmt.Fprintf(&out, "  and %d more\n", len(kinds)-maxOthers)
	}
	if len(r.Uninterpreted) > 0 {
		fmt.Fprintf(&out, "\nErrors that csisim does not interpret:\n  %s\n", strings.Join(r.Uninterpreted, "\n  "))
	}
	return out.String(), causeFound
}

// passesSoon reports whether a failure is over before anyone would notice it.
func (f *Failure) passesSoon() bool {
	return f.Recovered && (f.weight <= aside || f.Count < 3 && f.Span() < 30*time.Second)
}

// kinds returns the first of each set of failures that differ only in their objects, and the size of each set.
func (r *Report) kinds() (first []*Failure, sizes []int) {
	for i := range r.Failures {
		f := &r.Failures[i]
		at := slices.IndexFunc(first, func(other *Failure) bool {
			return f.Operation.onVolume() && f.SameKind(other) && f.Recovered == other.Recovered &&
				(f.Cause != driverError && f.Cause != plainError && f.Cause != unknown || gistOf(f.Message) == gistOf(other.Message))
		})
		if at < 0 {
			first, sizes = append(first, f), append(sizes, 1)
		} else {
			sizes[at]++
		}
	}
	return first, sizes
}

// SameKind reports whether the same operation fails for the same cause.
func (f *Failure) SameKind(other *Failure) bool {
	return f.Operation == other.Operation && f.Cause == other.Cause && f.Code == other.Code
}

// SameObject reports whether two failures are known to be about the same volume or snapshot.
func (f *Failure) SameObject(other *Failure) bool {
	shared, differ := f.compare(&other.Objects)
	return shared && !differ
}

func alsoFor(size int) string {
	if size == 1 {
		return ""
	}
	return fmt.Sprintf(" The same happens to %d more.", size-1)
}

func (r *Report) withoutFailure() string {
	switch {
	case r.Lines == 0:
		return "Cannot tell the cause. The text has no line of a log.\n"
	case slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Recovered && f.weight > aside }):
		return "Cannot tell the cause of any lasting trouble. What fails in this text succeeds later.\n"
	case len(r.Uninterpreted) > 0:
		return "Cannot tell the cause. The text has errors, but none that csisim can tie to an operation on a volume.\n"
	}
	return "Cannot tell the cause of any trouble. The text shows no operation on a volume failing, beyond what is routine.\n"
}

// what says who cannot do what.
func (f *Failure) what() string {
	who := "the " + f.Component
	switch {
	case f.Component == controllerManager:
		who = f.Component
	case f.Component == "" && f.Operation.onVolume():
		who = "the driver"
	case f.Component == "":
		who = "a component"
	}
	verb := "cannot"
	if f.Recovered {
		verb = "at first cannot"
	}
	switch {
	case f.Cause == ForcedDetach:
		return fmt.Sprintf("%s cannot safely detach %s", who, f.describe(f.Operation))
	case f.Operation == Stage:
		return fmt.Sprintf("%s %s mount (stage) %s", who, verb, f.describe(f.Operation))
	case f.Operation == Unstage:
		return fmt.Sprintf("%s %s unmount (unstage) %s", who, verb, f.describe(f.Operation))
	case f.Operation.onVolume():
		return fmt.Sprintf("%s %s %s %s", who, verb, f.Operation, f.describe(f.Operation))
	}
	return fmt.Sprintf("%s %s %s", who, verb, f.Operation)
}

func (f *Failure) because() string {
	text := strings.NewReplacer("SUBJECT", printable(f.Subject, 200), "METHOD", cmp.Or(f.Operation.Method(), printable(f.method, 60), "a call")).Replace(f.cause.because)
	return strings.Join(strings.Fields(text), " ")
}

// quotation gives the error, and a label that says whose words it is.
func (f *Failure) quotation() (label, text string) {
	text = printable(f.Message, longestQuoted)
	switch f.Cause {
	case driverError, driverBusy:
		return "The driver's error", f.Code + ": " + text
	case driverTimeout, driverUnreachable:
		return "Logged", strings.TrimPrefix(f.Code+": "+text, ": ")
	}
	return "Logged", text
}

// howOften gives the number of attempts, and the time that they span.
func (f *Failure) howOften() string {
	text := times(f.Seen) + " in this text"
	if span := f.Span().Round(time.Second); span > 0 && f.Seen > 1 {
		text += ", over " + span.String()
	}
	if f.Count > f.Seen {
		text += fmt.Sprintf("; the log's own count of retries shows at least %d failed attempts", f.Count)
	}
	if f.Recovered {
		text += "; then it succeeds"
	}
	return text
}

func times(count int) string {
	if count == 1 {
		return "once"
	}
	return fmt.Sprint(count, " times")
}

// Summary gives the failure in a few words.
func (f *Failure) Summary() string {
	return fmt.Sprintf("%s (%s)", f.what(), strings.TrimSpace(string(f.Cause)+" "+f.Code))
}
