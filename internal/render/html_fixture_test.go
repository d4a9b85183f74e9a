package render_test

import (
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/sim/trace"
)

// markup is text that would end a script, a string, a tag, a fence or a Mermaid statement.
const markup = "</script></title><img src=x onerror=alert(1)>\"'`;%%{init}%% $$x$$ {{script}} {lanes} ```\u2028\u202e<!--"

// cacheRun builds a trace whose writes have versions and whose processes have caches.
type cacheRun struct {
	run
	objects  map[trace.Ref]runtime.Object
	versions int
}

// store writes an object, or removes it if it is nil, and gives the step's number.
func (c *cacheRun) store(process string, ref trace.Ref, object runtime.Object) int {
	c.versions++
	if c.objects == nil {
		c.objects = map[trace.Ref]runtime.Object{}
	}
	if object != nil {
		object = object.DeepCopyObject()
		object.(metav1.Object).SetResourceVersion(strconv.Itoa(c.versions))
	}
	n := c.add(write(process, "update", ref, c.objects[ref], object))
	c.objects[ref] = object
	return n
}

func (c *cacheRun) request(process, verb, kind string) int {
	return c.add(trace.Step{Kind: trace.APIRequest, Process: process, Verb: verb, Object: trace.Ref{Kind: kind}})
}

func (c *cacheRun) startInformer(process, kind string) {
	c.reply(c.request(process, "list", kind), nil)
	c.request(process, "open-watch", kind)
}

func (c *cacheRun) deliver(process string, cause int) int {
	change := c.Trace[cause-1].Changes[0]
	event := trace.Step{Kind: trace.Watch, Process: process, Verb: "watch", Object: change.Object, Cause: cause, Detail: "DELETED"}
	if change.After != nil {
		event.Detail, event.Version = "MODIFIED", change.After.(metav1.Object).GetResourceVersion()
	}
	return c.add(event)
}

func markupTimeline() trace.Timeline {
	var c cacheRun
	ref := trace.Ref{Kind: "pv", Name: markup}
	c.add(trace.Step{Kind: trace.Note, Verb: "comment", Detail: markup})
	c.startInformer(markup, "pv")
	n := c.store(markup, ref, edit(newVolume(), func(v *corev1.PersistentVolume) { v.Finalizers = []string{markup} }))
	c.last().Logs = []trace.LogLine{{Process: markup, Source: markup, Text: markup}}
	c.last().Effects = []trace.Effect{{Op: trace.Attached, Driver: markup, Volume: markup, Node: markup, Path: markup}}
	finding := trace.Finding{Check: markup, Message: markup, Steps: []int{n}}
	return trace.Timeline{Title: markup, Trace: c.Trace, Findings: []trace.Finding{finding}, AtFinding: true}
}

// busy is a run of 200 volumes and six caches, with a log line at each step.
func busy(steps int) trace.Trace {
	var c cacheRun
	processes := []string{"attach-detach", "attacher", "binder", "provisioner", "pv-protection", "scheduler"}
	for _, process := range processes {
		c.startInformer(process, "pv")
	}
	for i := 0; len(c.Trace) < steps; i++ {
		volume := newVolume()
		volume.Name, volume.Labels = fmt.Sprintf("volume-%d", i%200), map[string]string{"round": strconv.Itoa(i)}
		n := c.store(processes[i%len(processes)], trace.Ref{Kind: "pv", Name: volume.Name}, volume)
		c.reply(n, nil)
		for _, process := range processes {
			c.deliver(process, n)
		}
		call := publish()
		call.Effects = []trace.Effect{{Op: []trace.Op{trace.Attached, trace.Detached}[i/200%2], Volume: volume.Name, Node: "node-1"}}
		c.call(call, trace.Served{})
		if i%50 == 0 {
			c.now += time.Minute
		}
	}
	for i := range c.Trace {
		s := &c.Trace[i]
		s.Logs = []trace.LogLine{{Process: s.Process, Source: "controller.go:1", Text: fmt.Sprintf(`"Processing" key=%q attempt=%d`, s.Object, i)}}
	}
	return c.Trace[:steps]
}
