// Package podlog reads the logs of CSI sidecars in the forms in which people save them, and words the entries of older
// versions as the embedded versions do.
package podlog

import "time"

// Entry is one thing that a sidecar logged.
type Entry struct {
	// Line is where the entry starts in the input, from 1.
	Line int
	// Time is by the sidecar's own clock, since 1 January of the year in which the input starts. Klog prints no year, so every
	// year has a 29 February.
	Time time.Duration
	// Container comes from a banner or a line's prefix, without the pod's name. It is empty if the input names none.
	Container string
	// Error marks severity E or F.
	Error bool
	// Source is the file and line that logged, such as "controller.go:228".
	Source string
	// Message is a structured entry's message, or an unstructured one's whole text.
	Message string
	// Fields holds the unquoted values, and is nil if there are none. A nil error is left out, and a reference to an object
	// is "namespace/name".
	Fields map[string]string
}

// Parse fills Message and Fields from the text that klog prints after its header.
func Parse(text string) Entry {
	var e Entry
	e.read(text)
	modernise(&e)
	return e
}

func (e *Entry) set(key, value string) {
	if e.Fields == nil {
		e.Fields = map[string]string{}
	}
	e.Fields[key] = value
}
