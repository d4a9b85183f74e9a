package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Each credential below is a marker that starts with Zq, and says where it was planted.
const (
	plantedClass = `apiVersion: v1
kind: Secret
metadata:
  name: creds
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"kind":"Secret","stringData":{"old":"ZqOlderValue"}}'
stringData: {pin: Zq7x9, password: ZqSecretPlain, number: "1", enabled: "true", claim: data, namespace: default}
data: {encoded: WnFTZWNyZXREYXRh}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard}
provisioner: mock.csi.io
parameters:
  csi.storage.k8s.io/provisioner-secret-name: creds
  csi.storage.k8s.io/provisioner-secret-namespace: default
  adminPassword: ZqClassParameter
  server: smb://bob:ZqInURL@example.invalid/share
mountOptions: [username=bob, password=ZqMountOption, "vers=3,secret=ZqJoinedOption"]
`
	plantedApp = `apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: gold}
driverName: mock.csi.io
parameters: {apiKey: ZqAttributesClass}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata: {name: snaps}
driver: mock.csi.io
deletionPolicy: Delete
parameters: {token: ZqSnapshotClass}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: static}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  mountOptions: [pass=ZqVolumeOption]
  csi: {driver: mock.csi.io, volumeHandle: static, volumeAttributes: {chap_password: ZqVolumeAttribute}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"kind":"StatefulSet","spec":{"containers":[{"env":[{"name":"A","value":"ZqOlderEnv"}]}]}}'
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      initContainers: [{name: init, image: busybox, env: [{name: A, value: ZqInitEnv}]}]
      containers: [{name: app, image: busybox, args: [--login, ZqSecretPlain], env: [{name: A, value: ZqTemplateEnv}, {name: B, value: "1"}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: inline}
spec:
  nodeSelector: {runs: never}
  containers: [{name: app, image: busybox}]
  volumes: [{name: v, csi: {driver: mock.csi.io, volumeAttributes: {secretKey: ZqInlineAttribute}}}]
`
	plantedDeployment = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: standard, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: busybox, env: [{name: A, value: ZqDeploymentEnv}], volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
`
	plantedCommands = `# The password is ZqSecretPlain.
fail provisioner CreateVolume --code Unauthenticated --message 'no login with Zq7x9, nor with Ym9iOlpxU2VjcmV0UGxhaW4='
apply class.yaml app.yaml web.yaml
settle
patch secret/creds -p '{"stringData":{"password":"ZqPatchedValue"}}'
patch pv/static --type json -p '[{"op":"add","path":"/spec/mountOptions/-","value":"password=ZqPatchedOption"}]'
expect field secret/creds {.data.encoded} WnFTZWNyZXREYXRh
expect bound pvc/data
get secret,sc,vac,volumesnapshotclass,pv,pod,statefulset,deployment,controllerrevision,event -o yaml
describe secret,sc,vac,volumesnapshotclass,pv,pod,statefulset,pvc
`
)

var (
	marker     = regexp.MustCompile(`Zq7x9|Zq[A-Z][a-z]+[A-Z]\w+`)
	base64Text = regexp.MustCompile(`[A-Za-z0-9+/]{7,}`)
)

func plant(t *testing.T, lastCommand string) {
	inFolderWith(t, map[string]string{
		"class.yaml": plantedClass, "app.yaml": plantedApp, "web.yaml": plantedDeployment, "test.txtar": plantedCommands + lastCommand + "\n",
	})
	require.NoError(t, os.Mkdir("out", 0o755))
}

// markersIn looks into base64 too, and into the compressed data of a page.
func markersIn(text string) []string {
	found := marker.FindAllString(text, -1)
	for _, encoded := range base64Text.FindAllString(text, -1) {
		decoded, _ := base64.RawStdEncoding.DecodeString(encoded)
		if unzipped, err := gzip.NewReader(bytes.NewReader(decoded)); err == nil {
			inner, _ := io.ReadAll(unzipped)
			// A marker could occur by chance in the compressed text itself.
			return append(marker.FindAllString(strings.Replace(text, encoded, "", 1), -1), markersIn(string(inner))...)
		}
		found = append(found, marker.FindAllString(string(decoded), -1)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

// assertNoMarkers looks at what a command printed and at the files in the folder out, of which there must be some.
func assertNoMarkers(t *testing.T, printed string, leastFiles int) {
	t.Helper()
	assert.Empty(t, markersIn(printed), "in the output")
	files := 0
	require.NoError(t, filepath.WalkDir("out", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files++
			assert.Empty(t, markersIn(playedFile(t, path)), "in %s", path)
		}
		return err
	}))
	assert.GreaterOrEqual(t, files, leastFiles)
}

func TestTheSearchForMarkersFindsThem(t *testing.T) {
	assert.Subset(t, markersIn(plantedClass), []string{"Zq7x9", "ZqSecretData", "ZqInURL"})
}

func TestARunShowsNoCredential(t *testing.T) {
	for command, want := range map[string]int{
		"settle": exitPassed,
		"expect field secret/creds {.data.pin} WnFXYW50ZWRWYWx1ZQ==":                                               exitFailed,
		"expect field pod/db-0 {.spec.containers[0].env[0].value} ZqWantedEnv":                                     exitFailed,
		"expect field pod/db-0 {.spec} x":                                                                          exitFailed,
		"wait sc/standard --for=jsonpath={.mountOptions[1]}=password=ZqWantedOption":                               exitFailed,
		`patch secret/creds -p '{"stringData":{"pin":"ZqRefusedPatch"},"immutable":"x"}'`:                          exitBadInput,
		`patch pod/db-0 -p '{"spec":{"containers":[{"name":"app","env":[{"name":"A","value":"ZqRefusedEnv"}]}]}}'`: exitBadInput,
		`patch secret/creds -p {stringData:{pin: ZqUnquotedPatch}}`:                                                exitBadInput,
	} {
		t.Run(command, func(t *testing.T) {
			plant(t, command)
			status, stdout, stderr := csisim("", "run", "test.txtar", "-v", "--trace", "out/trace.json", "--html", "out/page.html")
			require.Equal(t, want, status, stderr)
			if want == exitBadInput {
				assertNoMarkers(t, stdout+stderr, 0)
				return
			}
			assertNoMarkers(t, stdout+stderr, 2)
			// Values such as "1", "true" and "data" leave other text alone.
			for _, text := range []string{"pvc/data", "node-1", "namespace: default", `"attached":true`, "username=bob", "storage: 1Gi"} {
				assert.True(t, strings.Contains(stdout+playedFile(t, "out/trace.json"), text), text)
			}
		})
	}
}

func savedFailures(t *testing.T, report string) (files []string) {
	for _, finding := range decodeReport(t, report).Findings {
		if finding.Fails {
			require.Empty(t, finding.Problem)
			files = append(files, finding.File)
		}
	}
	require.NotEmpty(t, files)
	return files
}

func TestASavedFailureHasNoCredentialAndReplays(t *testing.T) {
	plant(t, "expect field secret/creds {.data.pin} WnFXYW50ZWRWYWx1ZQ==")
	status, stdout, stderr := csisim("", "explore", "test.txtar", "--runs", "1", "--json", "--out", "out")
	require.Equal(t, exitFailed, status, stdout+stderr)
	assertNoMarkers(t, stdout+stderr, 2)
	saved := savedFailures(t, stdout)[0]
	assert.Contains(t, playedFile(t, saved), "# Credentials are left out of secret/creds (")
	status, _, stderr = csisim("", "run", saved)
	assert.Equal(t, exitFailed, status, stderr)
	assert.Contains(t, stderr, "secret/creds has another value at {.data.pin}")
}

func TestASavedSessionHasNoCredentialAndTheSameNames(t *testing.T) {
	plant(t, "get pod")
	typed := strings.Repeat("next\n", strings.Count(plantedCommands, "\n")) + "list\n" +
		"patch secret creds -p '{stringData: {pin: ZqTypedPatch}}'\nundo\nsave out/saved.txtar\n"
	status, stdout, stderr := csisim(typed, "play", "test.txtar")
	require.Equal(t, exitPassed, status, stderr)
	assertNoMarkers(t, stdout+stderr, 1)

	pod := regexp.MustCompile(`pod/web-\w+-\w+`).FindString(stdout)
	require.NotEmpty(t, pod)
	status, replayed, stderr := csisim("", "run", "out/saved.txtar")
	require.Equal(t, exitPassed, status, stderr)
	assert.Contains(t, replayed, pod)
}

func TestARealDriverGetsTheValuesAndCannotShowThem(t *testing.T) {
	plant(t, "")
	d := startDriver(t, func(_ context.Context, request any, handle func() (any, error)) (any, error) {
		create, isCreate := request.(*csi.CreateVolumeRequest)
		if !isCreate {
			return handle()
		}
		got := fmt.Sprint(create.Secrets["pin"], create.Parameters, create.VolumeCapabilities[0].GetMount().GetMountFlags())
		if len(markersIn(got)) != 5 {
			t.Errorf("the driver got %s", got)
			return nil, status.Error(codes.Unauthenticated, got)
		}
		// This is its bug: it makes a new volume at every call.
		create.Name += rand.Text()
		response, err := handle()
		if made, ok := response.(*csi.CreateVolumeResponse); ok && err == nil {
			made.Volume.VolumeContext = map[string]string{"echo": create.Secrets["password"], "sessionToken": "ZqVolumeContext"}
		}
		return response, err
	})
	status, stdout, stderr := d.csisim("fail provisioner CreateVolume --reply\napply class.yaml web.yaml\nsettle\n", "explore - --runs 2 --json --out out")
	require.Equal(t, exitFailed, status, stdout+stderr)
	assertNoMarkers(t, stdout+stderr, 2)

	saved := savedFailures(t, stdout)[0]
	assert.Contains(t, playedFile(t, saved), "# A replay needs the driver disks.example.com.")
	status, _, stderr = d.csisim("", "run", saved)
	assert.Equal(t, exitBadInput, status)
	assert.Contains(t, stderr, "was saved without its values of")
	status, stdout, stderr = d.csisim("", "run", saved, "--class", "class.yaml")
	assert.Equal(t, exitFailed, status, stderr)
	assertNoMarkers(t, stdout+stderr, 2)
}

func TestASavedFailureIsUndecidedWithoutTheDriverThatFailed(t *testing.T) {
	status, _, stderr := csisim("apply a\nsettle\n-- a --\n"+playClaim+"-- versions --\nneeds driver disks.example.com\n", "run", "-")
	assert.Equal(t, exitUndecided, status, stderr)
	assert.Contains(t, stderr, "found with the driver disks.example.com")
}

func TestAScriptFromALogHasNoCredential(t *testing.T) {
	log, err := os.ReadFile("../../scenarios/testdata/provisioning.log")
	require.NoError(t, err)
	plant(t, "")
	planted := strings.NewReplacer(
		`\"Mount\":{`, `\"Mount\":{\"mount_flags\":[\"password=ZqLoggedOption\"],`,
		`\"volume_capabilities\":`, `\"parameters\":{\"adminKey\":\"ZqLoggedParameter\"},\"volume_capabilities\":`,
	).Replace(string(log))
	require.NoError(t, os.WriteFile("provisioner.log", []byte(planted), 0o600))
	require.Len(t, markersIn(planted), 2)
	status, stdout, stderr := csisim("", "repro", "provisioner.log", "--out", "out/repro.txtar")
	require.Equal(t, exitPassed, status, stderr)
	assert.Contains(t, playedFile(t, "out/repro.txtar"), "password=***stripped***")
	assertNoMarkers(t, stdout+stderr, 1)
}
