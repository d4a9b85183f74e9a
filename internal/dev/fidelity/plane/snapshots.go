package plane

import (
	"fmt"
	"os"
	"path/filepath"
)

const snapshotGroup = "snapshot.storage.k8s.io"

var snapshotResources = []string{"volumesnapshots", "volumesnapshotcontents", "volumesnapshotclasses"}

// installSnapshotKinds applies the CustomResourceDefinitions of the client module that go.mod names.
func (p *Plane) installSnapshotKinds() error {
	module, err := output(p.ctx, "go", "list", "-m", "-f={{.Dir}}", "github.com/kubernetes-csi/external-snapshotter/client/v8")
	if err != nil {
		return err
	}
	client := p.Client.Discovery().RESTClient()
	for _, resource := range snapshotResources {
		definition, err := os.ReadFile(filepath.Join(module, "config", "crd", snapshotGroup+"_"+resource+".yaml"))
		if err != nil {
			return err
		}
		if err := client.Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
			SetHeader("Content-Type", "application/yaml").Body(definition).Do(p.ctx).Error(); err != nil {
			return fmt.Errorf("defining %s: %w", resource, err)
		}
		if err := p.await(resource, func() error {
			return client.Get().AbsPath("/apis", snapshotGroup, "v1",
				resource).Do(p.ctx).Error()
		}); err != nil {
			return err
		}
	}
	return nil
}
