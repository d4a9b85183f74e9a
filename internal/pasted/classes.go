package pasted

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/internal/partial"
)

// unlistedClasses marks each Pending claim whose class is not in the table of all classes, since objects do not show that
// they are all of their kind. A whole claim is not explained from such marks, and so gets a note.
func unlistedClasses(views []view, listsClasses bool) (notes []string) {
	classes := map[string]bool{}
	for _, v := range views {
		if named := referenceTo(v.object); named.kind == classKind {
			classes[named.name] = true
		}
	}
	if !listsClasses || len(classes) == 0 {
		return nil
	}
	for _, v := range views {
		claim, ok := v.object.(*corev1.PersistentVolumeClaim)
		if !ok || claim.Status.Phase != corev1.ClaimPending || claim.Spec.VolumeName != "" || claim.Spec.StorageClassName == nil {
			continue
		}
		switch class := *claim.Spec.StorageClassName; {
		case !objectName.MatchString(class) || placeholder.MatchString(class) || classes[class]:
		case v.form != wholeForm:
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, partial.MissingClassKey, class)
		default:
			notes = append(notes, fmt.Sprintf("%s:%d: pvc/%s asks for the StorageClass %q, which kubectl does not list, so no volume is made for it",
				v.file, v.line, claim.Name, class))
		}
	}
	return notes
}
