package podlog

import (
	"strings"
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

func TestPatternLeavesOutTheNamesInASentence(t *testing.T) {
	const header = "I0120 12:43:42.777850       1 controller.go:955] "
	theirs := strings.NewReplacer("CLAIM", "ledger", "NS", "shop", "NODE", "worker", "ID", "disk7", "SIZE", "5000")
	ours := strings.NewReplacer("CLAIM", "data", "NS", "default", "NODE", "node-1", "ID", "vol-c3dd49", "SIZE", "1024")
	forms := []string{
		`successfully created PV pvc-ID for PVC CLAIM and csi volume name ID`,
		`successfully created PV {GCEPersistentDisk:nil CSI:&CSIPersistentVolumeSource{Driver:NS,VolumeHandle:ID}}`,
		`create volume rep: capacity_bytes:SIZE volume_id:"ID"`,
		`Added finalizer snapshot.storage.kubernetes.io/protection to snapshot NS/CLAIM`,
		`Requested volume size is SIZE and snapshot size is SIZE for the source snapshot CLAIM`,
		`capacity topology: new node: NODE`,
		`getSnapshotClass: VolumeSnapshotClassName [CLAIM]`,
		`failed to get storageclass: CLAIM, proceeding to delete without secrets.`,
		`Update volumeAttributesClass of PV "ID" to CLAIM succeeded`,
		`"Volume deletion failed" err="persistentvolume ID is still attached to node NODE, waiting for detach" PV="ID"`,
		`"Unhandled Error" err="error getting handle for DataSource Type VolumeSnapshot by Name CLAIM: snapshot CLAIM is not Ready"`,
		`"Unhandled Error" err="error getting handle for DataSource Type VolumeSnapshot by Name CLAIM: snapshot CLAIM is being deleted"`,
		`"Error processing" err="error getting secret CLAIM in namespace NS: secrets \"CLAIM\" not found"`,
	}
	for _, form := range forms {
		pattern, err := Pattern(header + theirs.Replace(form))
		require.NoError(t, err, form)
		for _, other := range forms {
			assert.Equal(t, form == other, pattern.MatchString(ours.Replace(other)), "%s on %s", pattern, other)
		}
	}
}
