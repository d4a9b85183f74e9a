package reconstruct

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/csisim/csisim/internal/repro/apply"
)

func validNamespace(name string) string {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return "default"
	}
	return name
}

// unusedName returns the first of stem, stem-2 and so on that is not taken.
func unusedName(stem string, taken func(string) bool) string {
	stem = strings.TrimRight(stem[:min(len(stem), 200)], "-.")
	name := stem
	for number := 2; taken(name); number++ {
		name = fmt.Sprintf("%s-%d", stem, number)
	}
	return name
}

// nameVolumes gives each volume a PVC name of its own, and each distinct class a name of its own. Names from the log
// are assigned first, so that an invented object never takes one of them.
func (inv *inventory) nameVolumes() {
	for _, v := range inv.volumes {
		v.namespace = validNamespace(v.namespace)
		if v.provisioned {
			v.static = ""
		}
		v.claim, v.class, v.attributes = apply.ValidOr(v.claim, ""), apply.ValidOr(v.class, ""), apply.ValidOr(v.attributes, "")
		v.unclaimed = v.static != "" && v.claim == "" && v.seenFree && !v.seenUsed
	}
	inv.nameClaims()
	inv.nameClasses()
	inv.nameAttributes()
}

func (inv *inventory) nameClaims() {
	taken := map[string]bool{}
	var rest []*volume
	for _, v := range inv.volumes {
		if !v.unclaimed && (v.claim == "" || taken[v.namespace+"/"+v.claim]) {
			rest = append(rest, v)
		}
		taken[v.namespace+"/"+v.claim] = true
	}
	for _, v := range inv.volumes {
		if v.source != nil {
			taken[v.namespace+"/"+v.source.Name] = true
		}
	}
	for _, v := range rest {
		logged := v.claim
		v.claim = unusedName(apply.ValidOr(logged, "data"), func(name string) bool { return taken[v.namespace+"/"+name] })
		taken[v.namespace+"/"+v.claim] = true
		if logged == "" {
			inv.assume("the names of claims that the log does not give")
		} else {
			inv.assume("the name %s for a later claim that is also called %s", v.claim, logged)
		}
	}
}

func (inv *inventory) nameClasses() {
	fits := func(v *volume, name string) bool {
		first := inv.classes[name]
		return first == nil || first.retain == v.retain && first.waitsForPod == v.waitsForPod &&
			first.createSecret == v.createSecret && first.publishSecret == v.publishSecret &&
			(v.request == nil || maps.Equal(first.parameters(), v.parameters()) &&
				slices.Equal(first.mountOptions(), v.mountOptions()))
	}
	// Volumes with a logged CreateVolume go first, since the request says the most about a class. A pre-provisioned
	// PV needs no StorageClass.
	var rest []*volume
	for _, requested := range []bool{true, false} {
		for _, v := range inv.volumes {
			switch {
			case v.static != "" || (v.request != nil) != requested:
			case v.class == "" || !fits(v, v.class):
				rest = append(rest, v)
			case inv.classes[v.class] == nil:
				inv.classes[v.class] = v
			}
		}
	}
	for _, v := range rest {
		logged := v.class
		v.class = unusedName(apply.ValidOr(logged, "standard"), func(name string) bool { return !fits(v, name) })
		if logged != "" {
			inv.assume("a second class, %s, since the volumes of %s differ in their settings", v.class, logged)
		}
		if inv.classes[v.class] == nil {
			inv.classes[v.class] = v
		}
	}
	for _, v := range inv.volumes {
		if v.unclaimed && slices.ContainsFunc(inv.volumes, v.couldBind) {
			inv.assume("that %s is of no class, since something that the log does not show keeps claims from taking it",
				v.ref())
			v.class = ""
		}
	}
}

// couldBind reports whether the PV controller might bind this unclaimed PV to the other volume's PVC.
func (v *volume) couldBind(other *volume) bool {
	return other.static == "" && other.class == v.class && other.isBlock() == v.isBlock() && other.size() <= v.size()
}

// nameAttributes gives a VolumeAttributesClass to each claim whose CreateVolume has mutable parameters.
func (inv *inventory) nameAttributes() {
	classes := map[string]map[string]string{}
	for _, logged := range []bool{true, false} {
		for _, v := range inv.volumes {
			wanted := v.mutableParameters()
			if len(wanted) == 0 {
				v.attributes = ""
			} else if given := v.attributes; (given != "") == logged {
				v.attributes = unusedName(apply.ValidOr(given, "attributes"), func(name string) bool {
					return classes[name] != nil && !maps.Equal(classes[name], wanted)
				})
				classes[v.attributes] = wanted
				if v.attributes != given {
					inv.assume("the name of the VolumeAttributesClass of %s", v.ref())
				}
			}
		}
	}
}
