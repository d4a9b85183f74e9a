package podlog

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// printedObject matches a struct that Go has printed, and all that follows it.
	printedObject = regexp.MustCompile(`(?s)(\{)\{?\w+: ?.*|^(create volume rep: ).*`)
	word          = regexp.MustCompile(`\w(?:[\w./-]*\w)?`)
	// nouns are the words that the sidecars put before an unquoted name. notNames are the ordinary words that also
	// follow those nouns.
	nouns = strings.Fields(`
		pvc pv claim volume persistentvolume node csinode snapshot volumesnapshot content snapcontent
		snapshotcontent volumesnapshotcontent class storageclass secret namespace driver name vac datasource plugin
		pod resizer snapshotid snapshothandle`)
	notNames = strings.Fields(`
		affinity already and annotated because but cache cannot capabilities capacity check claim class classes
		completed content controller correctly credentials deletion does driver err exists expansion failed feature
		finalizer finalizers for from got group handle has if in is may member mode modification must name namespace
		not object of on or plugin protection provisioning queue reference rep request requested resize restore
		selected size snapshot snapshots source specified status store succeeded supports template templates than to
		was will with`)
	// labels come before a colon and a name, alone or as the end of a topology key.
	labels = strings.Fields(`storageclass csinode node hostname zone region`)
	// beforeName matches the other texts that an unquoted name follows.
	beforeName = regexp.MustCompile(`(?:PVC ?\(|data source \(|volumeAttributesClass of PV \S+ to |requested by |` +
		`Deleting snapshot for content: |CreateSnapshot: )$`)
)

// withoutNames replaces each name, id or number in a sentence with a newline. Mistaking an ordinary word for a name
// is harmless, since it only makes a pattern match a little more.
func withoutNames(text string) string {
	var kept strings.Builder
	previous, end := "", 0
	for _, at := range word.FindAllStringIndex(text, -1) {
		gap, this := text[end:at[0]], text[at[0]:at[1]]
		kept.WriteString(gap)
		lower := this == strings.ToLower(this)
		follows := gap == " " && slices.Contains(nouns, previous) || gap == ": " && slices.Contains(labels, path.Base(previous))
		named := lower && follows && !slices.Contains(notNames, this)
		listed := strings.HasSuffix(gap, "[") && strings.HasPrefix(text[at[1]:], "]")
		placed := lower && beforeName.MatchString(text[max(0, at[0]-120):at[0]])
		switch {
		case strings.Contains(this, "kubernetes.io/") || strings.Contains(this, "k8s.io"):
			kept.WriteString(this)
		// A quoted name stays for now. The caller removes it together with its quotes.
		case strings.HasSuffix(gap, `"`) && strings.HasPrefix(text[at[1]:], `"`):
			kept.WriteString(this)
		case named || listed || placed || strings.ContainsAny(this, "/0123456789"):
			kept.WriteString("\n")
		default:
			kept.WriteString(this)
		}
		previous, end = strings.ToLower(this), at[1]
	}
	return kept.String() + text[end:]
}
