//go:build unix && kubectl

package main

import (
	"bufio"
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const workload = `apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard}
provisioner: mock.csi.io
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
  - {name: app, image: "busybox:1", volumeMounts: [{name: data, mountPath: /data}]}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
`

const classList = `{"apiVersion": "v1", "kind": "List", "items": [
	{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "listed"}, "provisioner": "mock.csi.io"}]}`

func (s *served) kubectl(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	s.Cleanup(cancel)
	own := []string{"--kubeconfig", s.kubeconfig, "--cache-dir", filepath.Join(filepath.Dir(s.kubeconfig), "cache")}
	return exec.CommandContext(ctx, "kubectl", append(own, strings.Fields(line)...)...)
}

// expect runs kubectl, which must succeed without a warning and print what the pattern matches.
func (s *served) expect(line, stdin, pattern string) {
	s.Helper()
	var stderr strings.Builder
	command := s.kubectl(line)
	command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
	output, err := command.Output()
	require.NoError(s, err, "kubectl %s: %s", line, &stderr)
	assert.Empty(s, stderr.String(), "kubectl %s", line)
	assert.Regexp(s, "(?s)"+pattern, string(output), "kubectl %s", line)
}

func (s *served) expectRefusal(line, stdin, reason string) {
	s.Helper()
	command := s.kubectl(line)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	require.Error(s, err, "kubectl %s: %s", line, output)
	assert.Contains(s, string(output), reason, "kubectl %s", line)
}

func TestKubectlLifecycle(t *testing.T) {
	s := startServe(t)
	s.expect("apply --dry-run=server -f -", workload, `pod/web created \(server dry run\)`)
	s.expect("get sc,pvc,pod -o name", "", "^$")
	s.expect("apply -f -", workload, "standard created.*data created.*web created")
	s.expect("wait pod/web --for=condition=Ready", "", "condition met")
	s.expect("apply -f -", workload, "standard unchanged.*data unchanged.*web unchanged")

	// Replacing the list of containers, in place of merging it, would be refused for its defaults.
	changed := strings.Replace(workload, "busybox:1", "busybox:2", 1)
	s.expect("patch pod web -p "+`{"spec":{"containers":[{"name":"app","image":"busybox:3"}]}}`, "", "web patched")
	s.expect("apply -f -", changed, "data unchanged.*web configured")
	s.expect("get pod web -o jsonpath={.spec.containers[0].image}", "", "^busybox:2$")
	s.expect("apply --server-side -f -", changed, "data serverside-applied.*web serverside-applied")
	s.expectRefusal("apply --server-side --field-manager other -f -", workload, "conflict")

	s.expect("get pvc", "", `^NAME +STATUS +VOLUME +CAPACITY +ACCESS MODES +STORAGECLASS +VOLUMEATTRIBUTESCLASS +AGE\ndata +Bound +pvc-\S+ +1Gi +RWO +standard +<unset> +\d+s\n$`)
	s.expect("get pod -o wide", "", `web +1/1 +Running +0 +\d+s +\S+ +node-\d`)
	s.expect("get volumeattachments", "", `mock.csi.io +pvc-\S+ +node-\d +true`)
	s.expect("get events --sort-by .lastTimestamp", "", "ProvisioningSucceeded +persistentvolumeclaim/data")
	s.expect("describe pvc data", "", "Used By: +web.*ProvisioningSucceeded")
	s.expect("describe pv", "", "Claim: +default/data.*Driver: +mock.csi.io")
	s.expect("describe pod web", "", "ClaimName: +data.*SuccessfulAttachVolume")
	s.expect("describe node", "", "Name: +node-1.*default +web")
	s.expect("describe sc standard", "", "Provisioner: +mock.csi.io")

	watcher := s.kubectl("get pv -w")
	output, err := watcher.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watcher.Start())
	lines := bufio.NewScanner(output)
	sees := func(word string) bool {
		for lines.Scan() {
			if strings.Contains(lines.Text(), word) {
				return true
			}
		}
		return false
	}
	assert.True(t, sees("Bound"))
	s.expect("delete -f -", workload, `"standard" deleted.*"data" deleted.*"web" deleted`)
	assert.True(t, sees("Released"))
	s.await("the volume to go", func() bool { left, err := s.kubectl("get pv -o name").Output(); return err == nil && len(left) == 0 })
	s.stop(syscall.SIGINT)
	_ = watcher.Wait() // kubectl may or may not take the end of the server for an error.
	assert.Contains(t, s.stdout, "DeleteVolume")
}

func TestKubectlValidates(t *testing.T) {
	s := startServe(t, "--bare")
	s.expectRefusal("create -f -", strings.Replace(workload, "accessModes", "acessModes", 1), `unknown field "spec.acessModes"`)
	s.expectRefusal("apply -f -", strings.Replace(classList, "provisioner", "provisoner", 1), `unknown field "provisoner"`)
	s.expect("apply -f -", classList, "listed created")
	s.expect("explain pvc.spec", "", `volumeMode\s+<string>`)
}

func TestKubectlScales(t *testing.T) {
	s := startServe(t)
	s.expect("create deployment web --image busybox", "", "created")
	s.expect("scale deployment web --replicas 2", "", "scaled")
	s.expect("wait deployment/web --for=jsonpath={.status.readyReplicas}=2", "", "condition met")
	s.expect("get all", "", "pod/web-.*deployment.apps/web +2/2.*replicaset.apps/web-")
}
