//go:build unix

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/driver"
)

const (
	staticSnapshot = `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotContent, metadata: {name: old}, spec: {driver: disks.example.com,
  deletionPolicy: Retain, source: {snapshotHandle: backup}, volumeSnapshotRef: {namespace: default, name: old}}}
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: old}, spec: {source: {volumeSnapshotContentName: old}}}
---
`
	growOldVolume = `apply all.yaml
settle
patch pvc/data -p '{"spec": {"resources": {"requests": {"storage": "500Gi"}}}}'
settle
-- all.yaml --
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}, provisioner: disks.example.com, allowVolumeExpansion: true}
---
` + staticVolume + dataClaim
)

// driverInUse has a volume and a snapshot that no run made.
func driverInUse(t *testing.T) *realDriver {
	d := startDriver(t, nil)
	require.NoError(t, d.AddVolume(driver.Volume{ID: "precious", Bytes: 1 << 30}))
	require.NoError(t, d.AddSnapshot(driver.Snapshot{ID: "backup", Bytes: 1 << 30}))
	return d
}

func TestWhatARunDidNotMakeIsRefused(t *testing.T) {
	d := driverInUse(t)
	const attachment = `{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: old}, spec: {attacher: disks.example.com, nodeName: node-1,
  source: {inlineVolumeSpec: {accessModes: [ReadWriteOnce], csi: {driver: disks.example.com, volumeHandle: precious}}}}}`
	for _, test := range []struct{ line, stdin, says string }{
		{"run -", staticVolume + dataClaim + webPod, `stdin:2: pv/old: .* "precious".* --allow-volume precious`},
		{"run - --allow-volume other", growOldVolume, `stdin:9: pv/old: .* --allow-volume precious`},
		{"explore - --out=", staticVolume + dataClaim + webPod, `stdin:2: pv/old: .* --allow-volume precious`},
		{"run -", attachment, `stdin:2: va/old: .* --allow-volume precious`},
		{"run -", staticSnapshot, `stdin:2: vsc/old: .* snapshot "backup".* --allow-volume backup`},
		{"run -", strings.Replace(staticSnapshot, "snapshotHandle: backup", "volumeHandle: precious", 1), `stdin:2: vsc/old: .* --allow-volume precious`},
		{"run - --allow-volume backup", strings.Replace(staticSnapshot, "Retain", "Delete", 1), `stdin:2: .* could destroy the real snapshot "backup"`},
		{"run - --allow-volume precious", strings.Replace(staticVolume, "Retain", "Delete", 1), `stdin:2: .* could destroy the real volume "precious"`},
		{"run lifecycle --allow-volume=", "", "--allow-volume needs the id"},
	} {
		exit, _, stderr := d.csisim(test.stdin, test.line)
		assert.Equal(t, exitBadInput, exit, test.says)
		assert.Regexp(t, test.says, stderr)
	}
	assert.Empty(t, d.heard())
	assert.Len(t, d.Snapshots(), 1)
}

func TestAnAllowedVolumeIsGrown(t *testing.T) {
	d := driverInUse(t)
	exit, _, stderr := d.csisim(growOldVolume, "run - --allow-volume precious")
	require.Equal(t, exitPassed, exit, stderr)
	assert.EqualValues(t, 500<<30, d.Volumes()[0].Bytes)
}

func TestAnAllowedSnapshotIsRestoredAndKept(t *testing.T) {
	d := driverInUse(t)
	restore := strings.Replace(dataClaim, "spec: {", "spec: {dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: old}, ", 1)
	exit, stdout, stderr := d.csisim(retainingClass+staticSnapshot+restore, "run - --allow-volume backup")
	require.Equal(t, exitPassed, exit, stderr)
	assert.Contains(t, stdout, "Pending → Bound")
	assert.Len(t, d.Volumes(), 1)
	assert.Len(t, d.Snapshots(), 1)
}
