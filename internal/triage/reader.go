package triage

import (
	"cmp"
	"io"
	"iter"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/podlog"
)

// These bound the memory and the time that a log can take.
const (
	maxGroups        = 5000
	maxTimes         = 64
	maxText          = 8 << 10
	maxUninterpreted = 3
)

// Reader gathers what the entries of some logs say. Its zero value is ready to use.
type Reader struct {
	credentials credential.Set
	report      Report
	// entries counts all entries, which orders those without a time.
	entries int
	groups  []*group
	byKey   map[groupKey]*group
	// succeeded has the last success of an operation for each identifier.
	succeeded map[outcomeKey]moment
	// counters has the highest number of attempts that a retry counter gives.
	counters map[outcomeKey]int
	// claims has the name of the PVC for a UID or a PV, as Events give it. Many lines about a failure do not.
	claims map[string]string
	// calls has the CSI methods that were called since the last response.
	calls []string
}

type outcomeKey struct {
	operation  Operation
	identifier string
}

// moment is the place of an entry in the logs.
type moment struct {
	entry int
	time  time.Duration
	timed bool
}

func (m moment) after(other moment) bool {
	if m.timed && other.timed && m.time != other.time {
		return m.time > other.time
	}
	return m.entry > other.entry
}

// group holds the lines about one failure.
type group struct {
	Failure
	gist string
	// incidental marks a failure of a volume that is no storage, such as a ConfigMap.
	incidental bool
	last       moment
	timed      bool
	// forms has the lines of each wording. One attempt is logged in several wordings, and once in each.
	forms map[form]*attempts
}

type form struct {
	wording int
	// start tells apart the lines that wrap the same wording.
	start string
}

type attempts struct {
	count int
	times []time.Duration
}

type groupKey struct {
	operation Operation
	objects   Objects
	cause     Cause
	code      string
	gist      string
}

// Scan reads a log, and streams its entries without their credentials.
func (r *Reader) Scan(in io.Reader) iter.Seq2[podlog.Entry, error] {
	return func(yield func(podlog.Entry, error) bool) {
		for entry, err := range podlog.Scan(in) {
			if err == nil {
				entry.Message = r.credentials.Logged(entry.Message)
				// The reverse order puts "request" before "err", so a password is known by the time that an error
				// repeats it.
				for _, key := range slices.Backward(slices.Sorted(maps.Keys(entry.Fields))) {
					entry.Fields[key] = r.credentials.Logged(entry.Fields[key])
				}
				r.Add(entry)
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

var (
	// preamble is what stands between a wording and its error.
	preamble = regexp.MustCompile(`^(?:[ :]+|for volume "[^"]*"|\((?:UniqueName|UID|spec\.Name|OuterVolumeSpecName|controllerAttachDetachEnabled):? [^)]*\)|` +
		`pod "[^"]*"|(?:on|from) node "[^"]*"|" err="|err=")+`)
	// trailer is what follows the error in a structured line that could not be parsed.
	trailer  = regexp.MustCompile(`"(?: \w+="[^"]*")+$`)
	failures = regexp.MustCompile(`Retrying syncing (claim|volume)`)
	backOff  = regexp.MustCompile(`durationBeforeRetry ([\d.a-z]+)\)`)
	repeats  = regexp.MustCompile(`\(x(\d{1,6}) over `)
	// atStart matches the CSI methods that a sidecar calls before it begins its work.
	atStart = regexp.MustCompile(`^(Probe|GetPlugin\w+|ControllerGetCapabilities)$`)
	// notStorage matches the volumes that the kubelet makes from API objects.
	notStorage = regexp.MustCompile(`kubernetes\.io/(?:configmap|secret|projected|downward-api|empty-dir)/|"kube-api-access-|-token-\w{5}"`)
	// troubled passes every failure's line, and few others.
	troubled = []string{"ail", "rror", "annot", "ould not", "onnect", "aiting", "not ", "no ", "lead", "panic", "tach", "postponed", "restore", "rphaned", "unmounted", "lost", "missing", "plugin", "ownership", "neither"}
)

// Add notes one entry, whose credentials the caller has removed.
func (r *Reader) Add(entry podlog.Entry) {
	if r.byKey == nil {
		r.byKey, r.succeeded, r.counters = map[groupKey]*group{}, map[outcomeKey]moment{}, map[outcomeKey]int{}
		r.claims = map[string]string{}
	}
	r.entries++
	text, now := textOf(&entry), moment{r.entries, entry.Time, !entry.Untimed}
	r.addComponent(componentOf(entry.Source, entry.Container))
	if entry.Fields["kind"] == "PersistentVolumeClaim" {
		objects := objectsOf(&entry, text)
		if key := cmp.Or(objects.UID, objects.Volume); key != "" {
			r.claims[strings.Clone(key)] = strings.Clone(objects.Claim)
		}
	}
	known := r.addCall(&entry, text) || r.addCounter(&entry, text) || r.addSuccess(&entry, text, now) || r.addFailure(&entry, text, now)
	if known || !entry.Headless {
		r.report.Lines++
	}
	if other := printable(text, 300); !known && entry.Error && len(r.report.Uninterpreted) < maxUninterpreted &&
		!slices.ContainsFunc(r.report.Uninterpreted, func(earlier string) bool { return gistOf(earlier) == gistOf(other) }) {
		r.report.Uninterpreted = append(r.report.Uninterpreted, other)
	}
}

func (r *Reader) addComponent(component string) {
	if component != "" && !slices.Contains(r.report.Components, component) {
		r.report.Components = append(r.report.Components, component)
	}
}

// addCall keeps track of CSI calls, since the line with a call's error does not name its method.
func (r *Reader) addCall(entry *podlog.Entry, text string) bool {
	switch {
	case strings.HasPrefix(text, "GRPC call"):
		r.calls = append(r.calls[max(0, len(r.calls)-maxTimes):], path.Base(cmp.Or(entry.Fields["method"], text)))
	case strings.HasPrefix(text, "GRPC response") && entry.Fields["err"] == "":
		r.calls = r.calls[min(1, len(r.calls)):]
	default:
		return text == "GRPC error: <nil>" || strings.HasPrefix(text, "GRPC request")
	}
	return true
}

func (r *Reader) addCounter(entry *podlog.Entry, text string) bool {
	if !strings.HasPrefix(text, "Retrying syncing") {
		return false
	}
	r.addComponent(provisioner)
	operation := map[string]Operation{"claim": Provision, "volume": Delete}[captured(failures, text)]
	// The provisioner counts from 0.
	if count, err := strconv.Atoi(entry.Fields["failures"]); err == nil && count < 1<<30 {
		objects := objectsOf(entry, text)
		for _, identifier := range objects.identifiers() {
			if key := (outcomeKey{operation, identifier}); identifier != "" {
				r.counters[key] = max(r.counters[key], count+1)
			}
		}
	}
	return true
}

func (r *Reader) addSuccess(entry *podlog.Entry, text string, now moment) bool {
	index, _ := find(successWordings, text)
	if index < 0 {
		return false
	}
	w, objects := &successWordings[index], objectsOf(entry, text)
	r.addComponent(w.component)
	if !w.operation.onVolume() {
		r.succeeded[outcomeKey{w.operation, entry.Container}] = now
		return true
	}
	for _, identifier := range objects.identifiers() {
		if key := (outcomeKey{w.operation, identifier}); identifier != "" && now.after(r.succeeded[key]) {
			r.succeeded[outcomeKey{w.operation, strings.Clone(identifier)}] = now
		}
	}
	if notStorage.MatchString(text) {
		return true
	}
	at := slices.IndexFunc(r.report.Successes, func(s Success) bool { return s.Operation == w.operation })
	if at < 0 {
		r.report.Successes = append(r.report.Successes, Success{w.operation, objects, now.time})
	} else {
		r.report.Successes[at].Last = max(r.report.Successes[at].Last, now.time)
	}
	return true
}

func (r *Reader) addFailure(entry *podlog.Entry, text string, now moment) bool {
	if !slices.ContainsFunc(troubled, func(part string) bool { return strings.Contains(text, part) }) {
		return false
	}
	index, errorText := find(failureWordings, text)
	w := &otherWording
	// Programs of all kinds use gRPC, and the kubelet uses it for containers.
	if index >= 0 && (failureWordings[index].operation != Call || strings.Contains(text, "GRPC ") || entry.Headless) {
		w = &failureWordings[index]
	} else if errorText = text; !entry.Error && !strings.Contains(text, "is forbidden") || !w.pattern.MatchString(text) {
		// A line that is not logged as an error may tell of something for which there is a fallback.
		return false
	}
	errorText = strings.TrimSpace(trailer.ReplaceAllString(preamble.ReplaceAllString(errorText, ""), ""))
	diagnosis, c := diagnose(withoutClosingQuote(errorText))
	operation, component := w.operation, cmp.Or(w.component, componentOf(entry.Source, entry.Container))
	if operation == Work && diagnosis.Code != "" {
		// Nothing says that the error is a driver's.
		diagnosis, c = diagnose(strings.Replace(errorText, grpcPrefix, "", 1))
	}
	// With neither a known operation nor a known error, nothing ties the line to any trouble with a volume.
	if operation == Work && (c.weight != specific || c.name == plainError) {
		return false
	}
	method := ""
	if operation == Call {
		if diagnosis.Code == "" {
			diagnosis, c = diagnose("rpc error: code = Unknown desc = " + errorText)
		}
		// A driver logs a response or an error, so what looks like both is from two calls.
		if len(r.calls) == 1 && (entry.Message != "GRPC response" || strings.HasPrefix(entry.Source, "connection.go")) {
			operation, method = cmp.Or(OperationOf(r.calls[0]), Call), r.calls[0]
		}
		if atStart.MatchString(method) {
			operation = Connect
		}
		r.calls = r.calls[min(1, len(r.calls)):]
	}
	r.addComponent(component)
	key := groupKey{operation, objectsOf(entry, text), diagnosis.Cause, diagnosis.Code, diagnosis.Subject}
	if !operation.onVolume() {
		key.objects = Objects{Handle: entry.Container}
	}
	if c.name == driverError || c.name == plainError || c.name == unknown {
		key.gist = gistOf(diagnosis.Message)
	}
	g := r.byKey[key]
	if g == nil && len(r.groups) == maxGroups {
		return true
	} else if g == nil {
		g = &group{gist: key.gist, forms: map[form]*attempts{}, incidental: notStorage.MatchString(text),
			Failure: Failure{Component: component, Operation: operation, Objects: key.objects, Diagnosis: diagnosis, cause: c, method: method}}
		r.byKey[key], r.groups = g, append(r.groups, g)
	}
	g.addAttempt(form{index, gistOf(text[:min(len(text), 12)]) + entry.Source}, now)
	if len(diagnosis.Message) > len(g.Message) {
		g.Message = diagnosis.Message
	}
	g.Count = max(g.Count, countIn(text))
	return true
}

// countIn is the least number of attempts that a line implies.
func countIn(text string) int {
	// The back-off of the kubelet and of kube-controller-manager starts at 500ms and doubles.
	if pause, err := time.ParseDuration(captured(backOff, text)); err == nil && pause >= 500*time.Millisecond {
		return 1 + int(math.Round(math.Log2(2*pause.Seconds())))
	}
	count, _ := strconv.Atoi(captured(repeats, text))
	return count
}

func (g *group) addAttempt(f form, now moment) {
	if g.forms[f] == nil {
		g.forms[f] = new(attempts)
	}
	a := g.forms[f]
	a.count++
	if now.timed && len(a.times) < maxTimes {
		a.times = append(a.times, now.time)
	}
	g.cover(now, now.time, now.time, now.timed)
}

// cover widens the time that the group spans.
func (g *group) cover(latest moment, first, last time.Duration, timed bool) {
	if latest.after(g.last) {
		g.last = latest
	}
	if timed && !g.timed {
		g.First, g.Last, g.timed = first, last, true
	} else if timed {
		g.First, g.Last = min(g.First, first), max(g.Last, last)
	}
}
