package render

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/terminal"
	"github.com/csisim/csisim/internal/tracedata"
)

// describeChange says what a write did, in at least one phrase.
func describeChange(c tracedata.Change, verb string) []string {
	switch {
	case c.Before == nil:
		if phrases := kindOf(c.After).describeCreated(c.After); len(phrases) > 0 {
			return phrases
		}
		return []string{"created"}
	case c.After == nil && strings.HasPrefix(verb, "delete"):
		return []string{"gone"}
	case c.After == nil:
		// An update removes a terminating object when it removes the last finalizers.
		return append(difference("finalizer", metadata(c.Before).GetFinalizers(), nil), "gone")
	}
	if phrases := describeUpdate(c.Before, c.After); len(phrases) > 0 {
		return phrases
	}
	return []string{"no change"}
}

func describeUpdate(before, after runtime.Object) []string {
	phrases := kindOf(after).describeUpdated(before, after)
	was, is := metadata(before), metadata(after)
	switch finalizers := is.GetFinalizers(); {
	case was.GetDeletionTimestamp() != nil || is.GetDeletionTimestamp() == nil:
		phrases = append(phrases, difference("finalizer", was.GetFinalizers(), finalizers)...)
	case len(finalizers) == 0:
		phrases = append(phrases, "Terminating")
	default:
		phrases = append(append(phrases, "Terminating"), listed("waits for finalizer", finalizers)...)
	}
	if len(phrases) == 0 {
		return describePaths(before, after)
	}
	return phrases
}

// describeAttempt says what a rejected write would have done.
func describeAttempt(stored, attempted runtime.Object) []string {
	phrases := describeUpdate(stored, attempted)
	if len(phrases) > 0 {
		phrases[0] = "tries " + phrases[0]
	}
	return phrases
}

// onlyRecordsError reports whether a step did nothing but record a failure in an object's status.
func onlyRecordsError(s *tracedata.Step) bool {
	if len(s.Changes) != 1 || s.Fault {
		return false
	}
	before, after := s.Changes[0].Before, s.Changes[0].After
	entry := kindOf(after)
	return entry.recordsError(before, after) && len(entry.describeUpdated(before, after)) == 1
}

// stateOf sums up an object in a few words.
func stateOf(object runtime.Object) string {
	phrases := kindOf(object).describeState(object)
	if metadata(object).GetDeletionTimestamp() != nil {
		phrases = append(phrases, "Terminating")
	}
	return terminal.OneLine(strings.Join(phrases, ", "))
}

func metadata(object runtime.Object) metav1.Object {
	accessor, err := meta.Accessor(object)
	if err != nil {
		return &metav1.ObjectMeta{}
	}
	return accessor
}

// listed gives "noun a", or "nouns a" and "b".
func listed(noun string, items []string) []string {
	phrases := slices.Clone(items)
	if len(phrases) > 1 {
		noun += "s"
	}
	if len(phrases) > 0 {
		phrases[0] = noun + " " + phrases[0]
	}
	return phrases
}

// difference gives "-noun x" for each item that was removed and "+noun y" for each that was added.
func difference(noun string, before, after []string) []string {
	var phrases []string
	for _, item := range before {
		if !slices.Contains(after, item) {
			phrases = append(phrases, "-"+noun+" "+item)
		}
	}
	for _, item := range after {
		if !slices.Contains(before, item) {
			phrases = append(phrases, "+"+noun+" "+item)
		}
	}
	return phrases
}

const (
	maxPaths      = 4
	maxValueWidth = 40
)

// ignoredFields differ between versions of an object without saying anything about the write.
var ignoredFields = []string{
	"apiVersion", "kind", "metadata.resourceVersion", "metadata.generation", "metadata.managedFields",
}

// describePaths lists the fields that differ. It is the generic wording for an update.
func describePaths(before, after runtime.Object) []string {
	was, wasErr := runtime.DefaultUnstructuredConverter.ToUnstructured(before)
	is, isErr := runtime.DefaultUnstructuredConverter.ToUnstructured(after)
	if wasErr != nil || isErr != nil {
		return []string{"changed"}
	}
	paths := changedPaths("", was, is)
	if len(paths) > maxPaths {
		return append(paths[:maxPaths-1], fmt.Sprintf("%d more fields", len(paths)-maxPaths+1))
	}
	return paths
}

func changedPaths(parent string, before, after map[string]any) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	var phrases []string
	for _, key := range slices.Compact(keys) {
		path, was, is := join(".", parent, key), before[key], after[key]
		if strings.ContainsAny(key, "./") {
			path = parent + "[" + key + "]"
		}
		if slices.Contains(ignoredFields, path) || reflect.DeepEqual(was, is) {
			continue
		}
		wasMap, _ := was.(map[string]any)
		isMap, _ := is.(map[string]any)
		_, isList := is.([]any)
		switch value := fmt.Sprint(is); {
		case len(wasMap)+len(isMap) > 0:
			phrases = append(phrases, changedPaths(path, wasMap, isMap)...)
		case is == nil:
			phrases = append(phrases, "-"+path)
		case isList || isMap != nil || value == "" || width(value) > maxValueWidth:
			phrases = append(phrases, path+" changed")
		default:
			phrases = append(phrases, path+" = "+value)
		}
	}
	return phrases
}
