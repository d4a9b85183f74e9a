package assertions

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/suggest"
	"github.com/csisim/csisim/sim/trace"
)

// generatedPrefixes holds, by kind, the prefix of the names that Kubernetes generates.
var generatedPrefixes = map[string]string{
	names.PV: "pvc-", names.VA: "csi-", names.VSC: "snapcontent-", "csistoragecapacity": "csisc-",
	names.Volume: "pvc-", names.Snapshot: "snapshot-",
}

// ownerKinds holds, by kind, the kinds of the objects from whose names a controller derives its name.
var ownerKinds = map[string][]string{
	names.Pod:        {names.StatefulSet, names.Deployment, names.ReplicaSet},
	names.PVC:        {names.StatefulSet, names.Deployment, names.ReplicaSet, names.Pod},
	names.ReplicaSet: {names.Deployment}, "controllerrevision": {names.StatefulSet},
	names.CSINode: {names.Node}, names.Lease: {names.Node},
}

// serial matches the part that tells apart siblings such as "data-0" and "data-1", or "zone-a" and "zone-b".
var serial = regexp.MustCompile(`\d+|-[a-z]$`)

// checkObject refuses the name of an object that neither was in the run nor could have been.
// creating says that the assertion is about the object's creation, which needs no object.
func checkObject(c Cluster, ref trace.Ref, creating bool) error {
	steps := c.Trace()
	if ref.Name == "" {
		return nil
	}
	objects := objectsIn(steps)
	// A dump's objects were stored without a step. An error means a kind that only steps have, such as names.Volume.
	stored, _ := c.Objects(ref.String())
	if len(stored) > 0 || slices.ContainsFunc(objects, ref.Matches) {
		return nil
	}
	userCode := runsUserCode(steps)
	if userCode && creating || isGenerated(steps, objects, ref) {
		return nil
	}
	// Where any name is possible, only a name that is close to an existing object's is taken for a mistake.
	anyName := userCode || creating
	for _, other := range objects {
		sibling := other.Name != ref.Name && serial.ReplaceAllString(other.Name, "") == serial.ReplaceAllString(ref.Name, "")
		similar := other.Name == ref.Name || suggest.DidYouMean(ref.Name, []string{other.Name}) != ""
		if !wildcard(ref.Kind, other.Kind) || !similar || anyName && sibling {
			continue
		}
		if other.Name == ref.Name || !isMentioned(steps, ref.Name) {
			return fmt.Errorf("%s has never existed (did you mean %q?)", ref, other)
		}
	}
	if anyName || isMentioned(steps, ref.Name) {
		return nil
	}
	return fmt.Errorf("%s has never existed, and nothing in the run would make it", ref)
}

// objectsIn lists every object that a step asked for or changed.
func objectsIn(steps trace.Trace) (objects []trace.Ref) {
	seen := map[trace.Ref]bool{}
	add := func(ref trace.Ref) {
		if ref.Name != "" && !seen[ref] {
			seen[ref], objects = true, append(objects, ref)
		}
	}
	for i := range steps {
		add(steps[i].Object)
		for _, change := range steps[i].Changes {
			add(change.Object)
		}
		for _, effect := range steps[i].Effects {
			add(trace.Ref{Kind: names.Volume, Name: effect.Volume})
			add(trace.Ref{Kind: names.Snapshot, Name: effect.Snapshot})
		}
	}
	return objects
}

// isGenerated reports whether a standard controller or a driver could generate such a name.
func isGenerated(steps trace.Trace, objects []trace.Ref, ref trace.Ref) bool {
	literal := ref.Name
	if at := strings.IndexAny(ref.Name, "*?["); at >= 0 {
		literal = ref.Name[:at]
	}
	isPattern := literal != ref.Name
	// Only a driver knows what its ids look like.
	if isPattern && (literal == "" || ref.Kind == names.Volume || ref.Kind == names.Snapshot) {
		return true
	}
	if prefix := generatedPrefixes[ref.Kind]; prefix != "" &&
		(strings.HasPrefix(literal, prefix) || isPattern && strings.HasPrefix(prefix, literal)) {
		return true
	}
	for _, owner := range objects {
		if !slices.Contains(ownerKinds[ref.Kind], owner.Kind) {
			continue
		}
		// A StatefulSet's claims are TEMPLATE-SET-ORDINAL. Every other name starts with its owner's.
		if strings.HasPrefix(ref.Name+"-", owner.Name+"-") || isPattern && strings.HasPrefix(owner.Name, literal) {
			return true
		}
		template, _, ofSet := strings.Cut(ref.Name, "-"+owner.Name+"-")
		if owner.Kind == names.StatefulSet &&
			(ofSet && isMentioned(steps, template) || isPattern && isMentioned(steps, strings.TrimSuffix(literal, "-"))) {
			return true
		}
	}
	return false
}

// isMentioned reports whether an object that the user wrote refers to a name, as a pod does to a missing claim.
func isMentioned(steps trace.Trace, name string) bool {
	for i := range steps {
		if steps[i].Process != string(names.User) {
			continue
		}
		for _, change := range steps[i].Changes {
			text, _ := json.Marshal(change.After) // API objects always marshal.
			// The object's own name is no reference: "pvc/web" is not made by there being a "pod/web".
			own := 0
			if change.Object.Name == name {
				own = 1
			}
			if strings.Count(string(text), `"`+name+`"`) > own {
				return true
			}
		}
	}
	return false
}

// runsUserCode reports whether the user's own code has access to the API server, and so could create any object or
// Event.
func runsUserCode(steps trace.Trace) bool {
	return slices.ContainsFunc(steps, func(s trace.Step) bool {
		if s.Kind != trace.Start && s.Kind != trace.APIRequest || s.Process == string(names.User) {
			return false
		}
		role := names.RoleOf(s.Process)
		if role == names.Driver {
			return s.Kind == trace.APIRequest
		}
		return !role.IsKubernetes() && !role.IsSidecar()
	})
}
