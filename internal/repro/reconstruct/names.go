package reconstruct

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// valid keeps what is no name out of commands.
func valid(name, otherwise string) string {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return otherwise
	}
	return name
}

func validNamespace(name string) string {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return "default"
	}
	return name
}

// unused is the first of stem, stem-2 and so on that is not taken.
func unused(stem string, taken func(string) bool) string {
	stem = strings.TrimRight(stem[:min(len(stem), 200)], "-.")
	name := stem
	for number := 2; taken(name); number++ {
		name = fmt.Sprintf("%s-%d", stem, number)
	}
	return name
}

// nameVolumes gives each volume a claim of its own, and each kind of class a name of its own. The log's
// names are handed out first, so that none goes to something that had to be made up.
func (c *cast) nameVolumes() {
	for _, v := range c.volumes {
		v.namespace = validNamespace(v.namespace)
		if v.provisioned {
			v.static = ""
		}
		v.claim, v.class, v.attributes = valid(v.claim, ""), valid(v.class, ""), valid(v.attributes, "")
		v.spare = v.static != "" && v.claim == "" && v.seenFree && !v.seenUsed
	}
	c.nameClaims()
	c.nameClasses()
	c.nameAttributes()
}

func (c *cast) nameClaims() {
	taken := map[string]bool{}
	var rest []*volume
	for _, v := range c.volumes {
		if !v.spare && (v.claim == "" || taken[v.namespace+"/"+v.claim]) {
			rest = append(rest, v)
		}
		taken[v.namespace+"/"+v.claim] = true
	}
	for _, v := range c.volumes {
		if v.source != nil {
			taken[v.namespace+"/"+v.source.Name] = true
		}
	}
	for _, v := range rest {
		logged := v.claim
		v.claim = unused(valid(logged, "data"), func(name string) bool { return taken[v.namespace+"/"+name] })
		taken[v.namespace+"/"+v.claim] = true
		if logged == "" {
			c.assume("the names of claims that the log does not give")
		} else {
			c.assume("the name %s for a later claim that is also called %s", v.claim, logged)
		}
	}
}

func (c *cast) nameClasses() {
	fits := func(v *volume, name string) bool {
		first := c.classes[name]
		return first == nil || first.retain == v.retain && first.delayed == v.delayed &&
			first.createSecret == v.createSecret && first.publishSecret == v.publishSecret &&
			(v.request == nil || maps.Equal(first.parameters(), v.parameters()) && slices.Equal(first.mountOptions(), v.mountOptions()))
	}
	// A request says the most of a class, and a static volume needs no StorageClass.
	var rest []*volume
	for _, requested := range []bool{true, false} {
		for _, v := range c.volumes {
			switch {
			case v.static != "" || (v.request != nil) != requested:
			case v.class == "" || !fits(v, v.class):
				rest = append(rest, v)
			case c.classes[v.class] == nil:
				c.classes[v.class] = v
			}
		}
	}
	for _, v := range rest {
		logged := v.class
		v.class = unused(valid(logged, "standard"), func(name string) bool { return !fits(v, name) })
		if logged != "" {
			c.assume("a second class, %s, since the volumes of %s differ in their settings", v.class, logged)
		}
		if c.classes[v.class] == nil {
			c.classes[v.class] = v
		}
	}
	for _, v := range c.volumes {
		if v.spare && slices.ContainsFunc(c.volumes, v.suits) {
			c.assume("that %s is of no class, since something that the log does not show keeps claims from taking it", v.ref())
			v.class = ""
		}
	}
}

// suits reports whether the binder might give a spare volume to another's claim.
func (v *volume) suits(other *volume) bool {
	return other.static == "" && other.class == v.class && other.isBlock() == v.isBlock() && other.size() <= v.size()
}

// nameAttributes gives a VolumeAttributesClass to each claim whose CreateVolume has mutable parameters.
func (c *cast) nameAttributes() {
	classes := map[string]map[string]string{}
	for _, logged := range []bool{true, false} {
		for _, v := range c.volumes {
			wanted := v.mutableParameters()
			if len(wanted) == 0 {
				v.attributes = ""
			} else if given := v.attributes; (given != "") == logged {
				v.attributes = unused(valid(given, "attributes"), func(name string) bool { return classes[name] != nil && !maps.Equal(classes[name], wanted) })
				classes[v.attributes] = wanted
				if v.attributes != given {
					c.assume("the name of the VolumeAttributesClass of %s", v.ref())
				}
			}
		}
	}
}
