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
	"github.com/petermattis/goid"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/csisim/csisim/sim/trace"
)

// logger is klog's text format at -v=5, written to the trace of whichever process calls it.
var logger = logr.New(logSink{textlogger.NewLogger(textlogger.NewConfig(
	textlogger.Verbosity(5), textlogger.Output(logWriter{}))).WithCallDepth(1).GetSink()})

// logSink saves the formatting of lines that nobody will read.
type logSink struct{ text logr.LogSink }

func (s logSink) Init(logr.RuntimeInfo) {}

func (s logSink) Enabled(level int) bool {
	if p := owner(); p != nil {
		// At 5, controller-runtime counts its reconciles, and prints its queue every ten seconds.
		return (level < 5 || level == 5 && p.foreign.Load() == nil) && p.logging()
	}
	return klog.V(klog.Level(level)).Enabled()
}

func (s logSink) Info(level int, message string, values ...any) {
	// controller-runtime picks this at random.
	if at := slices.IndexFunc(values, func(key any) bool { return key == "resyncPeriod" }); at >= 0 && at+1 < len(values) && foreignOwner() != nil {
		values = slices.Concat(values[:at], values[at+2:])
	}
	s.text.Info(level, message, values...)
}

func (s logSink) Error(err error, message string, values ...any) {
	if p := foreignOwner(); p != nil {
		p.foreign.Load().failed()
	}
	p := owner()
	if p != nil && err == nil {
		p.lastWords.Store(&lastWords{message, now()})
	}
	if p == nil || p.logging() {
		s.text.Error(err, message, values...)
	}
}

func (s logSink) WithValues(values ...any) logr.LogSink {
	if p := foreignOwner(); p != nil {
		values = p.steer(values)
	}
	return logSink{s.text.WithValues(values...)}
}

func (s logSink) WithName(name string) logr.LogSink { return logSink{s.text.WithName(name)} }
func (s logSink) WithCallDepth(depth int) logr.LogSink {
	return logSink{s.text.(logr.CallDepthLogSink).WithCallDepth(depth)}
}

// lastWords is an error message that may be followed by an exit.
type lastWords struct {
	message string
	at      time.Duration
}

func (p *Process) whyExiting() string {
	if words := p.lastWords.Load(); words != nil && words.at == now() {
		return "exits: " + words.message
	}
	return "fatal error, see its log"
}

func (p *Process) logging() bool { return !p.world.config.Quiet && !p.dead.Load() }

type logLine struct {
	trace.LogLine
	goroutine int64
}

// address is a pointer that was printed with %v, which differs from run to run.
var address = regexp.MustCompile(`\b0x[0-9a-f]{9,12}\b`)

// traceID is the random number in the report of a slow list.
var traceID = regexp.MustCompile(`Trace\[\d+\]`)

// logWriter takes whole klog lines.
type logWriter struct{}

func (logWriter) Write(line []byte) (int, error) {
	p := owner()
	if p == nil {
		return os.Stderr.Write(line)
	}
	header, text, ok := bytes.Cut(line, []byte("] "))
	if !ok || !p.logging() {
		return len(line), nil
	}
	if bytes.Contains(text, []byte("0x")) {
		text = address.ReplaceAll(text, []byte("0xc000000000"))
	}
	if bytes.HasPrefix(text, []byte("Trace[")) {
		text = traceID.ReplaceAll(text, []byte("Trace[0]"))
	}
	if p.server.Load() != nil || p.foreign.Load() != nil {
		p.world.hidden.recipients.LoadOrStore(p.Name(), true)
	}
	entry := logLine{goroutine: goid.Get(), LogLine: trace.LogLine{
		Time: now(), Process: p.Name(), Error: line[0] == 'E' || line[0] == 'F',
		Source: string(header[bytes.LastIndexByte(header, ' ')+1:]), Text: strings.TrimSuffix(string(text), "\n"),
	}}
	p.world.post(func(m *mail) { m.logs = append(m.logs, entry) })
	return len(line), nil
}

// appendLogs keeps each goroutine's lines together and orders the goroutines by what they
// said, since how their lines interleaved was up to the Go scheduler.
func appendLogs(to []trace.LogLine, lines []logLine) []trace.LogLine {
	var runs [][]trace.LogLine
	var speakers []int64
	for _, line := range lines {
		at := slices.Index(speakers, line.goroutine)
		if at < 0 {
			at, speakers, runs = len(runs), append(speakers, line.goroutine), append(runs, nil)
		}
		runs[at] = append(runs[at], line.LogLine)
	}
	slices.SortFunc(runs, func(a, b []trace.LogLine) int { return slices.CompareFunc(a, b, compareLines) })
	for _, run := range runs {
		to = append(to, run...)
	}
	return to
}

func compareLines(a, b trace.LogLine) int {
	// An event broadcaster echoes what another goroutine has just done, so it comes last.
	echo := func(line trace.LogLine) int {
		if strings.HasPrefix(line.Source, "event.go:") {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Process, b.Process), cmp.Compare(echo(a), echo(b)), cmp.Compare(a.Text, b.Text))
}
