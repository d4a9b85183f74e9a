package scenarios

import (
	"fmt"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/csisim/csisim/internal/unsimulated"
	"github.com/csisim/csisim/sim/apiserver"
)

// write sends a request as the user, and passes on what kubectl would warn of.
func (c *Cluster) write(request apiserver.Request) error {
	response := c.send(request)
	for _, warning := range response.Warnings {
		c.world.Note("warning", warning)
	}
	if class, ok := request.Object.(*storagev1.StorageClass); ok && response.Err == nil && c.driverNamed(class.Provisioner) == nil &&
		!strings.HasPrefix(class.Provisioner, "kubernetes.io/") {
		c.world.Note("warning", fmt.Sprintf("sc/%s: no driver %s is installed, so its claims will wait", class.Name, class.Provisioner))
	}
	// In another order of events, a kubectl user would shrug and go on.
	if c.scheduled() {
		return nil
	}
	return response.Err
}

// notSimulated adds to the list that stands beside the verdict.
func (c *Cluster) notSimulated(what string) {
	if !slices.Contains(c.result.NotSimulated, what) {
		c.result.NotSimulated = append(c.result.NotSimulated, what)
	}
}

// noteUnsimulated lists what has no effect in an object that the user or their controller wrote.
func (c *Cluster) noteUnsimulated(object runtime.Object) {
	// Custom resources are what a user's controller is for.
	if _, custom := object.(*unstructured.Unstructured); object == nil || custom && len(c.controllers) > 0 {
		return
	}
	if kind := unsimulated.Kind(object); kind != "" {
		c.ignoresKind = true
		c.notSimulated(kind)
		return
	}
	for _, field := range unsimulated.Fields(object) {
		c.notSimulated(field)
	}
}
