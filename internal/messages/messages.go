// Package messages has regular expressions for the messages of Kubernetes and of the sidecars that appear both in logs and
// in Events or statuses, in the wordings of all versions. Package triage says what they mean in a log, and package why what
// they mean in an object.
//
// A group is called driver, node, or other for the name of any other object.
package messages

import "regexp"

// notFound is how the API server's error ends. Its quotes are escaped if another message quotes it.
const notFound = ` \\?"(?P<other>[^"\\]+)\\?" not found`

// Objects that are missing.
const (
	NoClaim         = `persistentvolumeclaims?` + notFound
	NoClass         = `(?i:storageclass)(?:es)?(?:\.storage\.k8s\.io)?` + notFound
	NoSnapshotClass = `volumesnapshotclass(?:es)?\.snapshot\.storage\.k8s\.io` + notFound
	NoSecret        = `secrets?` + notFound
	NoConfigMap     = `configmaps?` + notFound
	NoCSINode       = `(?:csinodes?(?:\.storage\.k8s\.io)?|CSINode for selected node) "(?P<node>[^"]+)" not found`
)

// A driver that has not registered.
const (
	NotRegistered = `driver name (?P<driver>\S+) not found in the list of registered CSI drivers`
	NotInCSINode  = `CSINode (?P<node>\S+) does not contain driver(?: (?P<driver>[\w.-]*\w))?`
	NoTopologyKey = `no topology key found (?:on CSINode|for node) (?P<node>[\w.-]*\w)`
	NoTopology    = `no available topology found`
)

// Attaching and detaching.
const (
	// AttachedElsewhere has the words of Kubernetes 1.34 and of 1.37. A driver's error may have the latter in lower case.
	AttachedElsewhere     = `(?:Multi-Attach error|(?-i:Waiting) for detach for volume)`
	AttacherTimeout       = `timed out waiting for external-attacher(?: of (?P<driver>\S+) CSI driver)?|(?:[aA]ttach|[dD]etach)(?:ment)? timeout for volume`
	AttachmentTerminating = `volume attachment is being deleted`
	VolumeTerminating     = `PersistentVolume "(?P<other>[^"]+)" is marked for deletion`
	StillAttached         = `is still attached to node (?P<node>[\w.-]*\w)`
)

// Binding, provisioning and resizing.
const (
	NoVolumeToBind = `no persistent volumes available for this claim`
	CannotBind     = `Cannot bind to requested volume`
	HasSelector    = `claim(?: |\.Spec\.)Selector is not supported`
	ExternalResize = `didn't find a plugin capable of expanding`
)

// Snapshots.
const (
	NoDefaultSnapshotClass        = `cannot find default snapshot class|without a snapshot class`
	SeveralDefaultSnapshotClasses = `default snapshot classes were found`
	NotCSI                        = `cannot find CSI PersistentVolumeSource|snapshotting non-CSI volumes is not supported`
	RestoreInProgress             = `being used to restore a PVC`
)

// Conflict is the API server's refusal of a write from a stale copy.
const Conflict = `the object has been modified`

// Match returns the named groups of a pattern's first match that are not empty, or nil if there is no match.
func Match(pattern *regexp.Regexp, text string) map[string]string {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return nil
	}
	groups := map[string]string{}
	for i, name := range pattern.SubexpNames() {
		if name != "" && match[i] != "" {
			groups[name] = match[i]
		}
	}
	return groups
}
