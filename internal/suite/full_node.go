package suite

import (
	"fmt"
	"strings"
)

const (
	fullNodeWorkload = "full-node"
	// mostAttachments bounds the length of the workload's runs.
	mostAttachments = 32
	// fewAttachments keeps it about as short as the others. It is the bound for a driver on a socket, whose volumes are real.
	fewAttachments = 8
)

// fullNodeScript is a workload that asks for one attachment more than a node allows.
// A pod that names its node is not held back by the scheduler.
func fullNodeScript(limit int) string {
	var claims, names, mounts, volumes []string
	for i := range limit + 1 {
		name := fmt.Sprint("data-", i+1)
		claims = append(claims, `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: `+name+`$SELECTED_NODE}
spec:
  storageClassName: suite
  accessModes: [$ACCESS_MODE]
  volumeMode: $VOLUME_MODE
  resources: {requests: {storage: $REQUEST}}`)
		names = append(names, "pvc/"+name)
		mounts = append(mounts, fmt.Sprintf("{name: %s, $PATH: /%[1]s}", name))
		volumes = append(volumes, fmt.Sprintf("{name: %s, persistentVolumeClaim: {claimName: %[1]s}}", name))
	}
	return fmt.Sprintf(`# A pod has more volumes than its node can attach.
apply claims.yaml pod.yaml
wait %s --for=jsonpath={.status.phase}=Bound
settle
delete pod/greedy %[1]s
-- claims.yaml --
%s
-- pod.yaml --
apiVersion: v1
kind: Pod
metadata: {name: greedy}
spec:
  nodeName: "$NODE"
  containers: [{name: app, image: busybox, $MOUNTS: [%s]}]
  volumes: [%s]
`, strings.Join(names, " "), strings.Join(claims, "\n---\n"), strings.Join(mounts, ", "), strings.Join(volumes, ", "))
}
