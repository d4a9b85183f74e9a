package pasted

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/csisim/csisim/internal/partial"
)

// showLabel sets a field from a label, if the description has the label.
func (d *draft) showLabel(path string, described description, label string) {
	if described.has(label) {
		d.show(path, described.value(label))
	}
}

// readStorageFields reads what claims and volumes have in common.
func (d *draft) readStorageFields(described description) {
	d.setStatus(described.value("Status"))
	d.showLabel("spec.storageClassName", described, "StorageClass")
	d.set("spec.volumeMode", described.value("VolumeMode"))
	if list := described.value("Finalizers"); strings.HasPrefix(list, "[") {
		d.shown = append(d.shown, "metadata.finalizers")
		for finalizer := range strings.FieldsSeq(strings.Trim(list, "[]")) {
			d.addItem("metadata.finalizers", finalizer)
		}
	}
}

func readClaimDescription(d *draft, described description) {
	d.readStorageFields(described)
	d.showLabel("spec.volumeName", described, "Volume")
	d.setBinding(described.value("Capacity"), described.value("Access Modes"))
	if source := described.byLabel["DataSource"]; source != nil {
		growTree(d.ensure("spec.dataSource"), source.body)
	}
	if users := cmp.Or(described.byLabel["Used By"], described.byLabel["Mounted By"]); users != nil {
		var pods []string
		for _, pod := range users.values() {
			if objectName.MatchString(pod) {
				pods = append(pods, pod)
			}
		}
		if len(pods) > 0 || users.value == "<none>" {
			d.addEntry("metadata.annotations", partial.UsedByKey, strings.Join(pods, ","))
		}
	}
	d.readConditions(described)
}

var conditionRow = regexp.MustCompile(`^(\w+) +(True|False|Unknown)\b(?: +\w{3}, \d\d \w{3} \d{4} [\d:]{8} [-+]\d{4})* *(?:([A-Z][a-z]+[A-Z]\w*)(?: +|$))?(.*)`)

func (d *draft) readConditions(described description) {
	for _, row := range described.byLabel["Conditions"].values() {
		if match := conditionRow.FindStringSubmatch(row); match != nil {
			d.addItem("status.conditions", "").set("type", match[1]).set("status", match[2]).set("reason", match[3]).set("message", match[4])
		}
	}
}

func readVolumeDescription(d *draft, described description) {
	d.readStorageFields(described)
	if described.has("Claim") {
		d.setClaimRef(described.value("Claim"))
	}
	d.setAccessModes("spec.accessModes", described.value("Access Modes"))
	d.set("spec.persistentVolumeReclaimPolicy", described.value("Reclaim Policy")).set("spec.capacity.storage", described.value("Capacity"))
	d.set("status.message", strings.Join(described.byLabel["Message"].values(), "\n"))
	if described.isWhole("Node Affinity") {
		d.shown = append(d.shown, "spec.nodeAffinity")
		d.readTerms(described.byLabel["Node Affinity"], "spec.nodeAffinity.required.nodeSelectorTerms", "matchExpressions")
	}
	if source := described.byLabel["Source"]; source != nil {
		readVolumeSource(d.ensure("spec"), source.body)
	}
}

// readVolumeSource reads the lines from "Type:" on. Most labels are the names of their fields.
func readVolumeSource(parent *node, lines []line) {
	source, inAttributes := &node{}, false
	for _, l := range lines {
		name, value := splitLabel(l)
		switch {
		case name == "Type" && source.key == "":
			kind, _, _ := strings.Cut(value, " ")
			source.key = cmp.Or(map[string]string{"LocalVolume": "local", "EphemeralVolume": "ephemeral"}[kind], kind)
			parent.add(source)
		case name == "VolumeAttributes" || inAttributes:
			inAttributes = true
			if match := mapEntry.FindStringSubmatch(value); match != nil {
				source.addEntry("volumeAttributes", match[1], match[2])
			}
		case name != "":
			source.add(&node{key: name, value: value})
		}
	}
}

var requirement = regexp.MustCompile(`^(Term \d+: +)?(\S+) (in|notin|exists|doesnotexist|gt|lt)(?: \[(.*)\])?$`)

// readTerms reads the terms of a node affinity, or of a class's allowed topologies.
func (d *draft) readTerms(s *section, path, requirements string) {
	operators := map[string]string{"in": "In", "notin": "NotIn", "exists": "Exists", "doesnotexist": "DoesNotExist", "gt": "Gt", "lt": "Lt"}
	var term *node
	for _, text := range s.values() {
		match := requirement.FindStringSubmatch(text)
		if match == nil {
			continue
		}
		if term == nil || match[1] != "" {
			term = d.addItem(path, "")
		}
		added := term.addItem(requirements, "").set("key", match[2]).set("operator", operators[match[3]])
		for value := range strings.FieldsSeq(strings.ReplaceAll(match[4], ",", " ")) {
			added.addItem("values", value)
		}
	}
}

var nextParameter = regexp.MustCompile(`,([\w./-]+=)`)

func readClassDescription(d *draft, described description) {
	// A class has its annotations on one line, and one of them may be its whole manifest.
	d.ensure("metadata.annotations").children = nil
	if described.value("IsDefaultClass") == "Yes" {
		d.addEntry("metadata.annotations", defaultClassKey, "true")
	}
	for _, label := range []string{"Provisioner", "AllowVolumeExpansion", "ReclaimPolicy"} {
		d.set(label, described.value(label))
	}
	d.showLabel("volumeBindingMode", described, "VolumeBindingMode")
	for parameter := range strings.Lines(nextParameter.ReplaceAllString(described.value("Parameters"), "\n$1")) {
		if key, value, ok := strings.Cut(strings.TrimSpace(parameter), "="); ok {
			d.addEntry("parameters", key, value)
		}
	}
	for _, option := range described.byLabel["MountOptions"].values() {
		if option != "<none>" {
			d.addItem("mountOptions", option)
		}
	}
	d.readTerms(described.byLabel["AllowedTopologies"], "allowedTopologies", "matchLabelExpressions")
}
