package fit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/manifest"
)

func TestAVariantOfAUsualClassHasItsProvisioner(t *testing.T) {
	for class, want := range map[string]string{
		"gp3": "ebs.csi.aws.com", "gp3-encrypted": "ebs.csi.aws.com", "topolvm-provisioner-thin": "topolvm.io",
		"gp30": "", "fast-gp3": "", "standard": "", "": "",
	} {
		assert.Equal(t, want, provisionerOfUsualClass(class), class)
	}
}

func TestOnlyNodeLocalEBSVolumesAreShared(t *testing.T) {
	for handle, shared := range map[string]bool{"vol-1": false, "local-ebs://dev/disk": true} {
		objects, err := manifest.Parse([]byte(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk},
  spec: {csi: {driver: ebs.csi.aws.com, volumeHandle: "`+handle+`"}}}`), manifest.Source{})
		require.NoError(t, err)
		assert.Equal(t, !shared, For(objects, Options{}).Mocks[0].Config.NoSharedWriters, handle)
	}
}
