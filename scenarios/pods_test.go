package scenarios_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/scenarios"
)

func testdata(t *testing.T, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestTeardownFinishesWhenTheDeviceIsGone(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		backend := c.Mock(driver.MockConfig{})
		c.ApplyFile("testdata/claim.yaml")
		c.ApplyFile("testdata/pod.yaml")
		c.Wait(time.Minute, func() { assertions.PodRunning(c, "web") })
		require.Len(c, backend.Mounts(), 2)

		require.NoError(c, backend.RemoveVolume(backend.Volumes()[0].ID))
		c.DeleteFile("testdata/pod.yaml")
		c.Delete("pvc/data")
		assert.Empty(c, c.Settle())
		assertions.Gone(c, "pv")
		assert.Empty(c, backend.Mounts())
	})
}

func TestASubPathCannotLeaveItsVolume(t *testing.T) {
	for path, cause := range map[string]string{"/etc": "must be a relative path", "a/../../b": "must not contain '..'"} {
		result := play(strings.Replace(testdata(t, "pod.yaml"), "mountPath: /data", "mountPath: /data, subPath: "+path, 1))
		assert.ErrorContains(t, result.BadInput, "testdata/s:9: ")
		assert.ErrorContains(t, result.BadInput, cause)
	}
}

func TestBareManifestsGetTheirDriverZonesAndNamespace(t *testing.T) {
	for _, provisioner := range []string{"ebs.csi.aws.com", "rancher.io/local-path"} {
		manifests := strings.NewReplacer(
			"provisioner: mock.csi.io", "provisioner: "+provisioner+"\nvolumeBindingMode: WaitForFirstConsumer\n"+
				"allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [eu-1a]}]}]",
			"metadata:\n  name: data", "metadata:\n  name: data\n  namespace: shop",
			"metadata:\n  name: web", "metadata:\n  name: web\n  namespace: shop",
		).Replace(testdata(t, "pod.yaml") + "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}\n---\n" + testdata(t, "claim.yaml"))
		script, err := scenarios.Parse("app.yaml", []byte(manifests))
		require.NoError(t, err)
		scenarios.Run(t, func(c *scenarios.Cluster) {
			script.Scenario(c)
			assertions.PodRunning(c, "shop/web")
			assertions.Exists(c, "service/web")
		})
	}
}
