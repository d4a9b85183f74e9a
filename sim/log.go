package sim

import (
	"bytes"
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/csisim/csisim/sim/internal/hooks"
	"github.com/csisim/csisim/sim/trace"
)

// logger is klog's text format at -v=5, written to the trace of whichever process calls it.
var logger = logr.New(logSink{text: textlogger.NewLogger(textlogger.NewConfig(
	textlogger.Verbosity(5), textlogger.Output(logWriter{}))).WithCallDepth(1).GetSink()})

// logSink skips the formatting of lines that will not be recorded, and removes what is random from the lines of a
// user's controller.
type logSink struct {
	text logr.LogSink
	// object is what a controller-runtime logger is about, and reconcile is set in the logger of a reconcile.
	object    trace.Ref
	reconcile *reconcile
}

func (s logSink) Init(logr.RuntimeInfo) {}

func (s logSink) Enabled(level int) bool {
	if p := currentProcess(); p != nil {
		// At level 5, controller-runtime logs a count of its reconciles, and prints its queue every ten seconds.
		return (level < 5 || level == 5 && p.userController.Load() == nil) && p.logging()
	}
	return klog.V(klog.Level(level)).Enabled()
}

func (s logSink) Info(level int, message string, values ...any) {
	if p := currentProcess(); p != nil && p.dropsLine() {
		return
	}
	// controller-runtime adds random jitter to the resync period, and reflectors log it.
	at := slices.IndexFunc(values, func(key any) bool { return key == "resyncPeriod" })
	if at >= 0 && at+1 < len(values) && currentUserController() != nil {
		values = slices.Concat(values[:at], values[at+2:])
	}
	s.text.Info(level, message, values...)
}

func (s logSink) Error(err error, message string, values ...any) {
	if p := currentUserController(); p != nil {
		p.userController.Load().failed()
	}
	p := currentProcess()
	if p != nil && err == nil {
		p.lastError.Store(&lastError{message, now()})
	}
	if p == nil || p.logging() {
		s.text.Error(err, message, values...)
	}
}

func (s logSink) WithValues(values ...any) logr.LogSink {
	if p := currentUserController(); p != nil {
		values = p.interceptLogValues(&s, values)
	}
	s.text = s.text.WithValues(values...)
	return s
}

func (s logSink) WithName(name string) logr.LogSink {
	s.text = s.text.WithName(name)
	return s
}

func (s logSink) WithCallDepth(depth int) logr.LogSink {
	s.text = s.text.(logr.CallDepthLogSink).WithCallDepth(depth)
	return s
}

// lastError is a process's latest error message. A sidecar logs one just before a fatal exit, so it explains the exit.
type lastError struct {
	message string
	at      time.Duration
}

func (p *Process) fatalMessage() string {
	if last := p.lastError.Load(); last != nil && last.at == now() {
		return "exits: " + last.message
	}
	return "fatal error, see its log"
}

func (p *Process) logging() bool { return !p.world.config.Quiet && !p.dead.Load() }

// dropsLine reports whether a line that is being logged is to be left out, and if so notes that there was one.
func (p *Process) dropsLine() bool {
	if p.world.config.DropLogs && p.logging() {
		p.world.droppedLogs.Store(true)
	}
	return p.world.config.DropLogs
}

type logLine struct {
	trace.LogLine
	goroutine int64
	reconcile *reconcile
}

// printedAddress matches a pointer that was printed with %v, which differs from run to run.
var printedAddress = regexp.MustCompile(`\b0x[0-9a-f]{9,12}\b`)

// traceID matches the random number with which client-go reports a slow list.
var traceID = regexp.MustCompile(`Trace\[\d+\]`)

// logWriter records each klog line for the process that wrote it. Lines from outside a world go to stderr.
type logWriter struct{}

func (logWriter) Write(line []byte) (int, error) {
	p := currentProcess()
	if p == nil {
		return os.Stderr.Write(line)
	}
	header, text, ok := bytes.Cut(line, []byte("] "))
	if !ok || !p.logging() || p.dropsLine() {
		return len(line), nil
	}
	if bytes.Contains(text, []byte("0x")) {
		text = printedAddress.ReplaceAll(text, []byte("0xc000000000"))
	}
	if bytes.HasPrefix(text, []byte("Trace[")) {
		text = traceID.ReplaceAll(text, []byte("Trace[0]"))
	}
	if p.server.Load() != nil || p.userController.Load() != nil {
		p.world.redactor.recipients.LoadOrStore(p.Name(), true)
	}
	entry := logLine{goroutine: hooks.GoroutineID(), reconcile: p.currentReconcile(), LogLine: trace.LogLine{
		Time: now(), Process: p.Name(), Error: line[0] == 'E' || line[0] == 'F',
		Source: string(header[bytes.LastIndexByte(header, ' ')+1:]), Text: strings.TrimSuffix(string(text), "\n"),
	}}
	p.world.post(func(m *inboxItems) { m.logs = append(m.logs, entry) })
	return len(line), nil
}

// appendLogs keeps each goroutine's lines together, and orders the goroutines by the text of their lines, since the Go
// scheduler decided how those were interleaved.
func appendLogs(to []trace.LogLine, lines []logLine) []trace.LogLine {
	var runs [][]trace.LogLine
	var goroutines []int64
	for _, line := range lines {
		at := slices.Index(goroutines, line.goroutine)
		if at < 0 {
			at, goroutines, runs = len(runs), append(goroutines, line.goroutine), append(runs, nil)
		}
		line.Reconcile = line.reconcile.nameSoFar()
		runs[at] = append(runs[at], line.LogLine)
	}
	slices.SortFunc(runs, func(a, b []trace.LogLine) int { return slices.CompareFunc(a, b, compareLines) })
	for _, run := range runs {
		to = append(to, run...)
	}
	return to
}

func compareLines(a, b trace.LogLine) int {
	// An event broadcaster logs the Event that another goroutine has just recorded, so its lines come last.
	echo := func(line trace.LogLine) int {
		if strings.HasPrefix(line.Source, "event.go:") {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Process, b.Process),
		cmp.Compare(echo(a), echo(b)), cmp.Compare(a.Text, b.Text))
}

// SortRepeatedLogs sorts the calling goroutine's latest log lines, as far back as they come from
// one statement. It is for upstream code that logs while it ranges over a map.
func (p *Process) SortRepeatedLogs() {
	if !p.logging() {
		return
	}
	goroutine := hooks.GoroutineID()
	p.world.post(func(m *inboxItems) {
		var places []int
		var lines []logLine
		for i, line := range slices.Backward(m.logs) {
			if line.goroutine != goroutine {
				continue
			}
			if len(lines) > 0 && line.Source != lines[0].Source {
				break
			}
			places, lines = append(places, i), append(lines, line)
		}
		slices.SortFunc(lines, func(a, b logLine) int { return compareLines(b.LogLine, a.LogLine) })
		for i, place := range places {
			m.logs[place] = lines[i]
		}
	})
}
