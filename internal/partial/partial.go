// Package partial declares the annotations that tell how much of an object a pasted text shows. Package pasted sets them,
// and package why reads them.
package partial

const (
	// FormKey names the form of an object that is not whole. A field that is zero in such an object is unknown.
	FormKey = "csisim.io/partial"
	// ShownKey lists the paths of the fields that are known all the same.
	ShownKey = "csisim.io/shown"
	// PickedKey marks a whole object that was asked for by itself, so that there may be others of its kind.
	PickedKey = "csisim.io/picked"
	// MissingClassKey names the class of a claim if the table of all classes lacks it.
	MissingClassKey = "csisim.io/missing-class"
	// UsedByKey lists the pods that "kubectl describe" gives for a claim.
	UsedByKey = "csisim.io/used-by"
)

// The values of FormKey.
const (
	// Cut is YAML or JSON with parts left out, or a manifest.
	Cut = "cut"
	// Table is a row of "kubectl get".
	Table = "table"
	// Describe is the output of "kubectl describe".
	Describe = "describe"
)
