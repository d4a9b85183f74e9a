package trace

import (
	"cmp"
	"slices"
	"strings"
)

// pageData is all that the page's scripts know. Lanes and objects are referred to by index, steps by number.
type pageData struct {
	Lanes        []lane        `json:"lanes"`
	Steps        []pageStep    `json:"steps"`
	Objects      []*pageObject `json:"objects"`
	Findings     []pageFinding `json:"findings"`
	AtFinding    bool          `json:"atFinding"`
	Failure      string        `json:"failure"`
	NotSimulated string        `json:"notSimulated,omitempty"`
}

type pageFinding struct {
	Check string `json:"check"`
	Text  string `json:"text"`
	Steps []int  `json:"steps"`
}

// The levels of detail from which a step is drawn.
const (
	storyLevel = iota
	watchLevel
	everyLevel
)

type pageStep struct {
	N     int    `json:"n"`
	Clock string `json:"clock"`
	// Millis is the virtual time, for folding idle spans.
	Millis int64 `json:"millis"`
	// Kind is the step's, or "comment".
	Kind   Kind `json:"kind"`
	Level  int  `json:"level"`
	Setup  bool `json:"setup,omitempty"`
	Fault  bool `json:"fault,omitempty"`
	Failed bool `json:"failed,omitempty"`
	Cause  int  `json:"cause,omitempty"`
	// Actor is the lane of the step's process, and Other that of the far end, or -1.
	Actor  int    `json:"actor"`
	Other  int    `json:"other"`
	What   string `json:"what"`
	Result string `json:"result,omitempty"`
	// Also tells the Events and the ends of other calls that came with the step.
	Also []string `json:"also,omitempty"`
	// Object is the API object in question, or -1. About is all that the step concerns.
	Object  int          `json:"object"`
	About   []int        `json:"about,omitempty"`
	Refused *refusal     `json:"refused,omitempty"`
	Effects []pageEffect `json:"effects,omitempty"`
	Logs    []pageLog    `json:"logs,omitempty"`
}

type pageEffect struct {
	Op     Op     `json:"op"`
	Driver string `json:"driver"`
	// Volume is the volume or snapshot that changed.
	Volume int    `json:"volume"`
	Node   string `json:"node"`
	Path   string `json:"path"`
	Size   string `json:"size,omitempty"`
	// Origin says where the data of a snapshot, a clone or a restored volume came from.
	Origin string `json:"origin,omitempty"`
}

type pageLog struct {
	Process string `json:"process"`
	Error   bool   `json:"error,omitempty"`
	Source  string `json:"source"`
	Text    string `json:"text"`
}

func (t Timeline) pageData() (*pageData, error) {
	lanes := lanesOf(t.Trace)
	objects, err := catalogOf(t.Trace)
	if err != nil {
		return nil, err
	}
	followCaches(t.Trace, objects, lanes)
	data := &pageData{
		Lanes: lanes.all, Steps: []pageStep{}, Findings: []pageFinding{},
		AtFinding: t.AtFinding && len(t.Findings) > 0, Failure: objects.block(t.Failure),
		NotSimulated: oneLine(strings.Join(t.NotSimulated, "; ")),
	}
	story, verbose := t.Trace.linesByStep(false), t.Trace.linesByStep(true)
	for i := range t.Trace {
		s := &t.Trace[i]
		step := pageStep{
			N: s.N, Clock: clock(s.Time), Millis: s.Time.Milliseconds(), Kind: s.Kind, Setup: s.Setup,
			Fault: s.Fault, Failed: s.failed(), Cause: s.Cause, Object: -1,
		}
		step.Actor, step.Other = lanes.ends(s)
		step.tell(s, story[s.N], verbose[s.N], objects)
		step.relate(s, t.Trace, objects)
		if step.Refused, err = objects.refusal(s); err != nil {
			return nil, err
		}
		data.Steps = append(data.Steps, step)
	}
	for _, f := range t.Findings {
		data.Findings = append(data.Findings, pageFinding{oneLine(f.Check), objects.block(f.String()), append([]int{}, f.Steps...)})
	}
	data.Objects = objects.all
	return data, nil
}

// lines gives the story as WriteStory tells it.
func (t Trace) lines(verbose bool) (lines []line) {
	plot := newPlot(verbose, func(l line) { lines = append(lines, l) })
	for i := range t {
		plot.add(&t[i])
	}
	plot.flush()
	return lines
}

func (t Trace) linesByStep(verbose bool) map[int][]line {
	lines := map[int][]line{}
	for _, l := range t.lines(verbose) {
		lines[l.step] = append(lines[l.step], l)
	}
	return lines
}

// numbered finds a step, if the trace has it.
func (t Trace) numbered(n int) *Step {
	if i, found := slices.BinarySearchFunc(t, n, func(s Step, n int) int { return s.N - n }); found {
		return &t[i]
	}
	return nil
}

// tells reports whether the line is about the step itself, and not about something that came with it.
func (l line) tells(s *Step) bool {
	own := s.line()
	return l.who == own.who && l.what == own.what
}

// tell gives the step the story's words, and its level.
func (p *pageStep) tell(s *Step, story, verbose []line, objects *catalog) {
	if s.Kind == Note && s.Verb == "comment" {
		p.Kind, p.What = "comment", objects.block(strings.TrimSpace(s.Detail))
		if p.What == "" {
			p.Level = everyLevel
		}
		return
	}
	own, found := s.line(), false
	for _, l := range verbose {
		if !found && (l.tells(s) || s.Kind == Time && l.who == "") {
			own, found = l, true
		} else {
			p.Also = append(p.Also, objects.cell(join(": ", l.who, l.what, strings.Join(l.result, ", "))))
		}
	}
	inStory := slices.IndexFunc(story, func(l line) bool { return l.tells(s) })
	reply := s.Kind == APIReply || s.Kind == CSIReply
	if reply && inStory >= 0 && s.Failure == nil {
		own = story[inStory]
	}
	if s.Kind == Watch && s.Failure == nil && len(own.result) > 1 {
		own.result = append([]string{"version " + s.Version}, own.result[1:]...)
	}
	p.What, p.Result = objects.cell(own.what), objects.cell(strings.Join(own.result, ", "))
	if own.listing != "" {
		p.Also = append(p.Also, objects.block(own.listing))
	}
	for _, mutation := range s.Mutations {
		p.Also = append(p.Also, objects.cell(mutation.Process+" changed its cached "+mutation.Object.String()+" in place"))
	}
	switch {
	case inStory >= 0, s.Fault, len(s.Effects) > 0, len(s.Changes) > 0 && !renewsLease(s), s.Failure != nil && !reply,
		s.Kind == Start, s.Kind == CSIRequest && !reads(s.Verb):
		p.Level = storyLevel
	case s.Kind == Watch && s.Object.Name != "":
		p.Level = watchLevel
	default:
		p.Level = everyLevel
	}
}

// relate notes what the step concerns, as About would, and what it left in logs and backends.
func (p *pageStep) relate(s *Step, t Trace, objects *catalog) {
	concerns := func(ref Ref) {
		if ref.Name != "" {
			p.About = append(p.About, objects.entry(ref).index)
		}
	}
	concerns(s.Object)
	for _, change := range s.Changes {
		concerns(change.Object)
		for _, volume := range movedVolumes(change) {
			concerns(volume)
		}
	}
	for _, ref := range append([]Ref{s.Object}, changedObjects(s)...) {
		if object := objects.byRef[ref.short()]; p.Object < 0 && object != nil && len(object.Revisions) > 0 {
			p.Object = object.index
		}
	}
	for _, served := range s.Served {
		if call := t.numbered(served.Call); call != nil {
			concerns(call.Object)
		}
	}
	for _, event := range s.Events {
		concerns(event.Object)
	}
	for _, e := range s.Effects {
		concerns(e.subject())
		effect := pageEffect{
			Op: e.Op, Driver: oneLine(e.Driver), Volume: objects.entry(e.subject()).index,
			Node: oneLine(e.Node), Path: objects.cell(e.Path), Size: bytesText(e.Bytes),
		}
		if e.onSnapshot() {
			effect.Origin = objects.cell(labelled("of volume/", e.Volume))
		} else if e.Content != e.Volume {
			effect.Origin = objects.cell(labelled("with the data of ", e.Content))
		}
		p.Effects = append(p.Effects, effect)
	}
	slices.Sort(p.About)
	p.About = slices.Compact(p.About)
	for _, l := range s.Logs {
		p.Logs = append(p.Logs, pageLog{oneLine(l.Process), l.Error, oneLine(cmp.Or(l.Source, "???:1")), objects.block(strings.TrimSuffix(l.Text, "\n"))})
	}
}

// failed reports whether the step carries an error, or is a call that its driver refused at once.
func (s *Step) failed() bool {
	return s.Failure != nil || slices.ContainsFunc(s.Served, func(served Served) bool { return served.Call == s.N && served.Failure != nil })
}

func changedObjects(s *Step) (refs []Ref) {
	for _, change := range s.Changes {
		refs = append(refs, change.Object)
	}
	return refs
}
