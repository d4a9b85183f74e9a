package trace

import (
	"slices"
	"strings"
)

// handshake reports whether a CSI method only asks the driver about itself.
func handshake(method string) bool {
	return method == "Probe" || method == "GetPluginInfo" || method == "NodeGetInfo" || strings.HasSuffix(method, "Capabilities") && method != "ValidateVolumeCapabilities"
}

// reads reports whether a CSI method leaves the backend as it is.
func reads(method string) bool {
	return handshake(method) || strings.Contains(method, "Get") || strings.HasPrefix(method, "List") || strings.HasPrefix(method, "Validate")
}

func (p *plot) csiRequest(s *Step) {
	r := &request{step: s}
	p.requests[s.N] = r
	switch {
	case s.Failure != nil:
		p.fail(s.line(), s, s.Failure)
		r.answered, r.answeredAt, r.failure = true, s.Time, s.Failure
		r.shown, r.told, r.notes = true, p.told, p.notes
	case p.verbose || s.Fault || !reads(s.Verb):
		if p.running != nil {
			p.flush()
		}
		p.running = r
	}
}

// backend tells what drivers did during a step. An effect goes on the line of the call
// that caused it, if that line is still to come.
func (p *plot) backend(s *Step) {
	var candidates []*request
	for _, served := range s.Served {
		if r := p.requests[served.Call]; r != nil {
			candidates = append(candidates, r)
		}
	}
	if p.running != nil {
		candidates = append(candidates, p.running)
	}
	var others []Effect
	for _, effect := range s.Effects {
		i := slices.IndexFunc(candidates, func(r *request) bool { return effect.concerns(r.step.Object) })
		if i < 0 {
			others = append(others, effect)
			continue
		}
		candidates[i].effects = append(candidates[i].effects, effect)
		p.reporting[candidates[i].step.Peer] = true
	}
	for _, served := range s.Served {
		if r := p.requests[served.Call]; r != nil {
			p.served(s, r, served)
		}
	}
	for _, effect := range others {
		p.say(line{step: s.N, time: s.Time, who: effect.Driver, what: "backend", result: []string{effect.describe(nil)}})
	}
}

func (e Effect) concerns(ref Ref) bool {
	return ref.Name != "" && (e.subject() == ref || e.subject().Kind == ref.Kind && e.Name == ref.Name)
}

func (p *plot) served(s *Step, r *request, served Served) {
	call := r.step
	r.answered, r.answeredAt, r.failure = true, s.Time, served.Failure
	if r.replied {
		delete(p.requests, call.N)
	}
	l := call.line()
	switch {
	case p.running == r:
		p.running = nil
	case r.shown:
		l = line{step: s.N, time: s.Time, who: call.Peer, what: "ends " + l.what}
	case served.Failure != nil:
		l.step, l.time = s.N, s.Time
	default:
		return
	}

	l.result = describeEffects(r.effects, call)
	if served.Failure != nil {
		l.result = append(l.result, served.Failure.describe(call.Fault))
	} else {
		l.result = describeSuccess(call, served.Response, l.result, p.reporting[call.Peer])
	}
	if took := s.Time - call.Time; took >= noticeable {
		l.result = append(l.result, "took "+span(took))
	}
	if r.replied {
		l.result = append(l.result, "but "+call.Process+" no longer waits")
	}
	switch {
	case served.Failure != nil && len(r.effects) == 0:
		p.fail(l, call, served.Failure)
	case len(r.effects) == 0 && !r.shown && !p.verbose && p.retries.failed(call.Process, call.action()):
		// If its reply is lost like the last one, this call is only one more retry.
		p.running, r.outcome = r, l.result
		return
	default:
		p.succeed(l, call)
	}
	r.shown, r.told, r.notes = true, p.told, p.notes
}
