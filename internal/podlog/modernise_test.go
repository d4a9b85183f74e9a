package podlog

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// older pairs what an older sidecar logs with what the embedded one does.
var older = [][2]string{
	{`Started VA processing "csi-1"`, `"Started VolumeAttachment processing" VolumeAttachment="csi-1"`},
	{`"csi-1" is already attached`, `"VolumeAttachment is already attached" VolumeAttachment="csi-1"`},
	{`Error processing "csi-1": failed: "a": b`, `"Error processing" VolumeAttachment="csi-1" err="failed: \"a\": b"`},
	{`CSIHandler: processing PV "pv"`, `"CSIHandler: processing PersistentVolume" PersistentVolume="pv"`},
	{`CSIHandler: processing PV "pv": no VA found, removing finalizer`,
		`"CSIHandler: processing PersistentVolume: no VolumeAttachment found, removing finalizer" PersistentVolume="pv"`},
	{`provision "ns/c" class "sc": volume "pv" provisioned`, `"Volume is provisioned" PVC="ns/c" StorageClass="sc" PV="pv"`},
	{`delete "pv": volume deleted`, `"Volume deleted" PV="pv"`},
	{`error syncing claim "u": no`, `"Unhandled Error" err="error syncing claim \"u\": no" logger="UnhandledError"`},
	{`Event(v1.ObjectReference{Kind:"PersistentVolume", Namespace:"", Name:"pv", UID:"u", APIVersion:"v1", ResourceVersion:"7", FieldPath:""}): ` +
		`type: 'Warning' reason: 'VolumeFailedDelete' it's in use`,
		`"Event occurred" object="pv" uid="u" fieldPath="" kind="PersistentVolume" apiVersion="v1" type="Warning" reason="VolumeFailedDelete" message="it's in use"`},
	{"GRPC call: /csi.v1.Identity/Probe\nGRPC request: {}", `"GRPC call" method="/csi.v1.Identity/Probe" request="{}"`},
	{"GRPC response: {}\nGRPC error: <nil>", `"GRPC response" response="{}" err=null`},
	{"GRPC response: {\"a\":1}\nGRPC response: {}\nbetween\nGRPC error: rpc error: no\nGRPC error: <nil>",
		`"GRPC response" response="{\"a\":1}"` + "\n" + `"GRPC response" response="{}" err="rpc error: no"` + "\nbetween"},
	{"GRPC call: /c/CreateVolume\nGRPC call: /c/DeleteVolume\nGRPC request: {}\nGRPC request: {\"volume_capabilities\":[]}",
		`"GRPC call" method="/c/CreateVolume" request="{\"volume_capabilities\":[]}"` + "\n" + `"GRPC call" method="/c/DeleteVolume" request="{}"`},
}

func TestOlderMessages(t *testing.T) {
	for _, pair := range older {
		want := withoutForm(scan(t, prefix(head)(pair[1])))
		require.Len(t, want, strings.Count(pair[1], "\n")+1)
		require.Equal(t, want, withoutForm(scan(t, prefix(head)(pair[0]))))
		var records []Entry
		for l := range strings.SplitSeq(pair[0], "\n") {
			records = append(records, Entry{Source: "connection.go:1", Message: l})
		}
		require.Equal(t, want, withoutForm(scan(t, asJSON(records, millis))))
	}
}

func TestUnknownMessagesStay(t *testing.T) {
	for _, text := range []string{`Saving volume of some size`, `delete "pv": something new`, `GRPC response: {}`, `GRPC error: <nil>`} {
		got := scan(t, head+text+"\n")
		require.Equal(t, []Entry{{Line: 1, Source: "connection.go:1", Message: text}}, got)
	}
}

// An upgrade of a sidecar that rewords a message fails here.
func TestRewordingsLeadToEmbeddedMessages(t *testing.T) {
	dirs, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/kubernetes-csi/external-attacher/v4",
		"sigs.k8s.io/sig-storage-lib-external-provisioner/v13", "github.com/kubernetes-csi/csi-lib-utils").Output()
	require.NoError(t, err)
	var source strings.Builder
	for dir := range strings.Lines(string(dirs)) {
		for _, pattern := range []string{"con*/*.go", "pkg/controller/*.go", "cmd/*/main.go"} {
			files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(dir), pattern))
			for _, file := range files {
				text, err := os.ReadFile(file)
				require.NoError(t, err)
				source.Write(text)
			}
		}
	}
	for _, r := range rewordings {
		require.Equal(t, r.message, Parse(strings.Join(r.literals, "x")).Message, "an earlier pattern hides this one")
		if r.message == eventOccurred || r.message == unhandledError {
			continue
		}
		for _, word := range append([]string{r.message}, r.keys...) {
			word = strings.TrimSuffix(word, "…")
			require.True(t, strings.Contains(source.String(), strconv.Quote(word)), "no sidecar logs %q", word)
		}
	}
}
