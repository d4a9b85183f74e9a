package requests

import (
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/dev/fidelity/compare"
)

// These marks are added to the description of a request, so that a known difference can be matched to it.
const (
	onlyManagedFields = "[changes only managedFields]"
	nullApplied       = "[applies a null to a snapshot kind]"
	nullStored        = "[follows an apply of a null to the metadata of a snapshot kind]"
	objectMissing     = "[leaves out an object that a snapshot kind requires]"
)

var known = []compare.Known{{
	Reason: "a write that changes only managedFields or their times moves the resourceVersion on one side only: " +
		"the simulator keeps managedFields only for applied objects, and the times are in whole seconds",
	Place: regexp.QuoteMeta(onlyManagedFields), Path: `^body\.metadata\.resourceVersion$`,
}, {
	Reason: "the real server refuses a null in a server-side apply of a snapshot kind, and the simulator takes it for a missing field: " +
		"it keeps these kinds as Go types",
	Place: regexp.QuoteMeta(nullApplied),
}, {
	Reason: "the real server stores a null that is applied to a snapshot kind's metadata, so the next write moves the resourceVersion to drop it",
	Place:  regexp.QuoteMeta(nullStored), Path: `^body\.metadata\.resourceVersion$`,
}, {
	Reason: "both refuse a snapshot kind with no source or volumeSnapshotRef, in other words: a Go type cannot tell a missing object from an empty one",
	Place:  regexp.QuoteMeta(objectMissing), Path: `^body\.(message|details\.causes.*)$`,
}}

var (
	refusedNull    = regexp.MustCompile(`Invalid value: "null": \S+ in body must be of type`)
	metadataNull   = regexp.MustCompile(`"metadata":\{[^{}]*:null`)
	refusedMissing = regexp.MustCompile(`spec\.(source|volumeSnapshotRef): Required value`)
)

// snapshotMark returns the mark for a known difference in the snapshot kinds, if any. It is given the real server's
// answers, of which the last is being compared.
func snapshotMark(answers []step) string {
	answer, writes := answers[len(answers)-1], slices.DeleteFunc(slices.Clone(answers[:len(answers)-1]),
		func(s step) bool { return !s.wrote() })
	message, _ := answer.object["message"].(string)
	switch {
	case !answer.aboutSnapshots():
	case refusedNull.MatchString(message):
		return " " + nullApplied
	case refusedMissing.MatchString(message):
		return " " + objectMissing
	case len(writes) > 0 && writes[len(writes)-1].ContentType == string(types.ApplyYAMLPatchType) &&
		metadataNull.Match(writes[len(writes)-1].Body):
		return " " + nullStored
	}
	return ""
}
