package tracedata

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSelectorMatches(t *testing.T) {
	step := &Step{Kind: APIRequest, Process: "other.csi.io/provisioner", Verb: "patch", Object: Ref{"pvc", "shop", "data-0"}}
	for text, want := range map[string]bool{
		"other.csi.io/provisioner patch": true,
		"*provisioner * pvc":             true,
		"* patch pvc/shop/data-*":        true,
		"* patch pvc/data-0":             false,
		"provisioner patch":              false,
		"* patch-status":                 false,
		"* patch pv":                     false,
		"* patch --reply":                false,
	} {
		selector, err := ParseSelector(text)
		require.NoError(t, err)
		assert.Equal(t, want, selector.Matches(step), text)
		assert.Equal(t, text, selector.String())
	}
}

func TestBadSelectors(t *testing.T) {
	for text, cause := range map[string]string{
		"provisioner":    "is not a step",
		"a b c d":        "is not a step",
		"a b --replay":   "unknown flag",
		"a b pv/":        "is not an object",
		"a b pv/a/b/c":   "is not an object",
		"a b pv/[broken": "bad wildcard",
	} {
		_, err := ParseSelector(text)
		assert.ErrorContains(t, err, cause, text)
	}
}
