package suggest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDidYouMean(t *testing.T) {
	candidates := []string{"apply", "delete", "pvc", "pv", "storageClassName", "node-2", "node-1"}
	for word, want := range map[string]string{
		"aply":             ` (did you mean "apply"?)`,
		"pcv":              ` (did you mean "pvc"?)`,
		"DELETE":           ` (did you mean "delete"?)`,
		"storageclasname":  ` (did you mean "storageClassName"?)`,
		"node-3":           ` (did you mean "node-1"?)`,
		"storageClassName": "",
		"drain":            "",
		"p":                "",
		"":                 "",
	} {
		assert.Equal(t, want, DidYouMean(word, candidates), word)
	}
}
