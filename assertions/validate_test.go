package assertions_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/script"
	"github.com/csisim/csisim/scenarios"
)

const workloads = `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: standard}, provisioner: mock.csi.io}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
 spec: {storageClassName: standard, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web},
 spec: {containers: [{name: app, image: app, volumeMounts: [{name: logs, mountPath: /logs}]}],
 volumes: [{name: logs, persistentVolumeClaim: {claimName: missing}}]}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, selector: {matchLabels: {app: db}},
 template: {metadata: {labels: {app: db}}, spec: {containers: [{name: app, image: app}]}},
 volumeClaimTemplates: [{metadata: {name: disk}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
`

// refusals keeps a run going after bad input, so that one run can try many names.
type refusals struct {
	*scenarios.Cluster
	refused bool
}

func (r *refusals) Rejectf(string, ...any) { r.refused = true }
func (r *refusals) Errorf(string, ...any)  {}

func TestNamesThatCannotOccur(t *testing.T) {
	type check = func(assertions.Cluster) bool
	never := func(step string) check { return func(c assertions.Cluster) bool { return assertions.Never(c, step) } }
	noEvent := func(ref, reason string) check {
		return func(c assertions.Cluster) bool { return assertions.NoEvent(c, ref, reason, "") }
	}
	none := func(ref string) check { return func(c assertions.Cluster) bool { return assertions.Count(c, ref, 0) } }
	holds := []check{
		never("binder delete pvc/data"), never("* create pvc/missing"), never("binder update pvc/missing"),
		never("workloads create pvc/disk-db-0"), never("binder update pvc/disk-db-*"), never("scheduler * pod/db-3"),
		never("attacher patch va/csi-*"), never("* create pvc/data2"), never("* create pvc/backup"),
		never("provisioner DeleteVolume volume/vol-*"), never("resizer patch pvc"), never("attacher freeze"),
		never("user update-finalize namespace"), never("user create crd"), none("pvc/disk-db-1"), none("pvc/backup"),
		noEvent("pvc/data", "VolumeResizeFailed"), noEvent("pvc/data", "*Failed"), noEvent("pod/db-0", "FailedMount"),
		func(c assertions.Cluster) bool { return assertions.NotLogged(c, "snapshotter", "panic") },
	}
	misspelt := []check{
		never("binder update pvc/dta"), never("binder update pvc/other/data"), never("binder updte pvc"), never("binder update pcv"),
		never("bindr update pvc"), never("binder upd*x pvc"),
		noEvent("pvc/data", "ProvisioningSuceeded"), noEvent("pvc/dta", "*"),
		func(c assertions.Cluster) bool { return assertions.Gone(c, "pvc/dta") },
		func(c assertions.Cluster) bool { return assertions.NotCalled(c, "DeleteVolumes") },
		func(c assertions.Cluster) bool { return assertions.NotLogged(c, "provisoner", "panic") },
	}
	needController := []check{
		never("* delete pvc/backup"), never("* create pvc/date"), never("* delete pvc/data1"), none("pvc/dta"),
		noEvent("pvc/data", "BackupFailed"), noEvent("pvc/data", "ProvisioningPaused"),
	}
	for _, withController := range []bool{false, true} {
		result := scenarios.Play(func(c *scenarios.Cluster) {
			if withController {
				c.Controller("operator", func(context.Context, *rest.Config) error { return nil })
			}
			c.Apply(workloads)
			c.Settle()
			try := func(list string, checks []check, hold bool) {
				for i, each := range checks {
					r := &refusals{Cluster: c}
					assert.Equal(t, hold, each(r), "%s[%d], controller: %v", list, i, withController)
					assert.Equal(t, !hold, r.refused, "%s[%d], controller: %v", list, i, withController)
				}
			}
			try("holds", holds, true)
			try("misspelt", misspelt, false)
			try("needController", needController, withController)
		})
		require.NoError(t, result.BadInput)
		require.Empty(t, result.Failures)
	}
}

func TestAMisspeltNeverIsBadInput(t *testing.T) {
	for line, want := range map[string]string{
		"expect never binder update pvc/dta":            `did you mean "pvc/data"?`,
		"expect no-event pvc/data ProvisioningSuceeded": `did you mean "ProvisioningSucceeded"?`,
	} {
		loaded, err := script.Parse("never.txtar", []byte("apply app.yaml\nsettle\n"+line+"\n-- app.yaml --"+workloads))
		require.NoError(t, err)
		result := cluster.Play(cluster.Config{}, loaded.Scenario)
		assert.ErrorContains(t, result.BadInput, "never.txtar:3: ")
		assert.ErrorContains(t, result.BadInput, want)
	}
}
