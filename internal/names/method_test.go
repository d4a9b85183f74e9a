package names

import (
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
)

func TestMethodsAreThoseOfTheSpec(t *testing.T) {
	var want []Method
	services := csi.File_csi_proto.Services()
	for i := range services.Len() {
		service := services.Get(i)
		for j := range service.Methods().Len() {
			spec := service.Methods().Get(j)
			method := Method{Name: string(spec.Name()), Service: Service(service.Name())}
			switch fields := spec.Input().Fields(); {
			case method.Name == "CreateSnapshot" || fields.ByName("snapshot_id") != nil:
				method.Subject = Snapshot
			case method.Name == "CreateVolume" || fields.ByName("volume_id") != nil:
				method.Subject = Volume
			}
			// The spec's descriptors do not say what a method does.
			method.Action = MethodNamed(method.Name).Action
			assert.NotZero(t, method.Action, "add %s to Methods", method.Name)
			want = append(want, method)
		}
	}
	assert.Equal(t, want, Methods)
}
