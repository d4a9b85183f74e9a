package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/sim/trace"
)

// The engine keeps credentials out of the trace. This file keeps them out of results, and puts
// them back when a saved script runs.

// NoteCredentials learns those of some manifests before any is written, since a refusal may quote one.
func (c *Cluster) NoteCredentials(objects []manifest.Object) {
	for _, object := range objects {
		c.World.Credentials().Object(object.Object)
	}
}

// hideCredentials strips the result of a run that is over.
func (c *Cluster) hideCredentials() {
	known, result := c.World.Credentials(), &c.Result
	known.Earlier(result.Trace)
	for i, failure := range result.Failures {
		result.Failures[i] = known.Answer(failure)
	}
	c.FirstFailure.Summary, c.AbandonedFor = known.Answer(c.FirstFailure.Summary), known.Answer(c.AbandonedFor)
	for i, finding := range result.Findings {
		message := known.Text(finding.Message)
		result.Findings[i].Message, result.Findings[i].Cause = message, known.Text(finding.Cause)
		if chain, explained := c.Chains[finding.Message]; explained {
			c.Chains[message] = known.Text(chain)
		}
	}
	for _, err := range []*error{&result.BadInput, &result.Undecided, &c.Abandoned} {
		if *err == nil {
			continue
		}
		if text := known.Answer((*err).Error()); text != (*err).Error() {
			*err = errors.New(text)
		}
	}
}

// withCredentials puts back into a saved manifest the values that the run has been given.
func (c *Cluster) withCredentials(object manifest.Object, ref trace.Ref) manifest.Object {
	restored, missing := c.World.Credentials().Restore(object.JSON)
	c.checkCredentials(fmt.Sprintf("%s:%d", object.File, object.Line), ref, missing)
	if slices.Equal(restored, object.JSON) {
		return object
	}
	parsed, err := manifest.Parse(restored, manifest.Source{File: object.File, Line: object.Line - 1})
	c.Must(err)
	object.Object, object.JSON = parsed[0].Object, restored
	return object
}

// HowToGiveCredentials tells a user what to do about a saved failure's placeholders.
const HowToGiveCredentials = "give the real Secrets and classes with --class FILE, or write each value in the place of its " + credential.Stripped

// checkCredentials lets the host refuse an object that was saved without the values of some keys.
func (c *Cluster) checkCredentials(place string, ref trace.Ref, missing []string) {
	// The scenario under a saved failure applies its own objects, with their values.
	if len(missing) > 0 && c.Caller() != SavedScript {
		c.host.CheckCredentials(place, ref, missing)
	}
}
