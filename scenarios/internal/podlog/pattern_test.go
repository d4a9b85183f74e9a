package podlog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPattern(t *testing.T) {
	const (
		header = `E0922 01:35:43.737233       1 csi_handler.go:725] `
		theirs = `"Failed to detach" err="PV \"pvc-2fee841a-7c7e-40ab-8b84-13ada77e3420\" of ebs.csi.aws.com has []string{\"a b\"}" driver="ebs.csi.aws.com"`
		ours   = `"Failed to detach" err="PV \"pvc-00000000-1111-2222-3333-444444444444\" of mock.csi.io has []string{\"a b\"}" driver="mock.csi.io"`
		other  = `"Failed to detach" err="timeout" driver="mock.csi.io"`
	)
	for _, text := range []string{
		`detach.*has`,
		`\Q[]string{`,
		`PV ..pvc-2fee841a-7c7e-40ab-8b84-13ada77e3420`,
		theirs,
		header + theirs + "\r\n",
		"2025-09-22T01:35:43.737233Z " + header + theirs,
		`{"ts":1758504943737.2,"caller":"x/csi_handler.go:725","msg":"Failed to detach","err":"PV \"data\" of"}`,
	} {
		pattern, err := Pattern(text)
		require.NoError(t, err, text)
		assert.Regexp(t, pattern, ours, text)
		assert.NotRegexp(t, pattern, other, text)
	}
	for text, says := range map[string]string{
		" ":                                     "empty",
		"[]string{":                             `put \Q before it`,
		header + theirs + "\n" + header + other: "2 log lines",
	} {
		_, err := Pattern(text)
		assert.ErrorContains(t, err, says)
	}
}
