package scenarios

import (
	"errors"
	"fmt"
	"strings"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/csisim/csisim/sim/trace"
)

const (
	fullNodeWorkload = "full-node"
	// mostAttachments keeps the workload about as short as the others.
	mostAttachments = 8
)

// overfill makes a workload that asks for one attachment more than the driver in a trace allows.
// A pod that names its node is not held back by the scheduler.
func overfill(steps trace.Trace, driver string) (*Script, error) {
	limit := advertisedLimit(steps, driver, "node-1")
	if limit == 0 {
		return nil, errors.New("NodeGetInfo gives no max_volumes_per_node")
	} else if limit > mostAttachments {
		return nil, fmt.Errorf("max_volumes_per_node is %d; make it at most %d for this test", limit, mostAttachments)
	}
	var claims, names, mounts, volumes []string
	for i := range limit + 1 {
		name := fmt.Sprint("data-", i+1)
		claims = append(claims, `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: `+name+`}
spec: {storageClassName: suite, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`)
		names = append(names, "pvc/"+name)
		mounts = append(mounts, fmt.Sprintf("{name: %s, mountPath: /%[1]s}", name))
		volumes = append(volumes, fmt.Sprintf("{name: %s, persistentVolumeClaim: {claimName: %[1]s}}", name))
	}
	return Parse(fullNodeWorkload, fmt.Appendf(nil, `# A pod has more volumes than its node can attach.
apply claims.yaml pod.yaml
settle
delete pod/greedy %s
-- claims.yaml --
%s
-- pod.yaml --
apiVersion: v1
kind: Pod
metadata: {name: greedy}
spec:
  nodeName: node-1
  containers: [{name: app, image: busybox, volumeMounts: [%s]}]
  volumes: [%s]
`, strings.Join(names, " "), strings.Join(claims, "\n---\n"), strings.Join(mounts, ", "), strings.Join(volumes, ", ")))
}

// advertisedLimit is zero for no limit.
func advertisedLimit(steps trace.Trace, driver, node string) (limit int32) {
	for i := range steps {
		for _, change := range steps[i].Changes {
			object, ok := change.After.(*storagev1.CSINode)
			if !ok || object.Name != node {
				continue
			}
			for _, entry := range object.Spec.Drivers {
				if entry.Name == driver && entry.Allocatable != nil && entry.Allocatable.Count != nil {
					limit = *entry.Allocatable.Count
				}
			}
		}
	}
	return limit
}
