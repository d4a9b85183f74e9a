package apiserver

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSnapshotKindsPrintAsCustomResources(t *testing.T) {
	body, err := plainJSON.encode(&snapshotv1.VolumeSnapshotContentList{Items: make([]snapshotv1.VolumeSnapshotContent, 1)})
	require.NoError(t, err)
	assert.Contains(t, string(body), `"kind":"VolumeSnapshotContent",`)
	assert.Contains(t, string(body), `"continue":""`)
	assert.NotContains(t, string(body), "sourceVolumeMode")

	body, err = plainJSON.encode(&snapshotv1.VolumeSnapshotContent{})
	require.NoError(t, err)
	assert.NotContains(t, string(body), "sourceVolumeMode")
}
