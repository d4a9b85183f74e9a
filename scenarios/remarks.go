package scenarios

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	csitranslation "k8s.io/csi-translation-lib"

	"github.com/csisim/csisim/sim/apiserver"
)

// write sends a request as the user, and passes on what kubectl would warn of and what the
// simulation will ignore.
func (c *Cluster) write(request apiserver.Request) error {
	response := c.send(request)
	for _, warning := range response.Warnings {
		c.world.Note("warning", warning)
	}
	for _, change := range response.Changes {
		if what := ignored(change.Before, change.After); what != "" {
			c.world.Note("warning", fmt.Sprintf("%s: %s not simulated", refTo(change.Resource, change.After), what))
		}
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

// ignored names what a write asks for that a real cluster would act on and this one will not.
func ignored(before, after runtime.Object) string {
	if before != nil {
		return ""
	}
	if after.GetObjectKind().GroupVersionKind().Group == "groupsnapshot.storage.k8s.io" {
		return "group snapshots are"
	}
	switch object := after.(type) {
	case *appsv1.DaemonSet, *batchv1.Job, *batchv1.CronJob:
		return "its pods are"
	case *corev1.PersistentVolumeClaim:
		if source := object.Spec.DataSourceRef; source != nil && source.Kind != "PersistentVolumeClaim" && source.Kind != "VolumeSnapshot" {
			return "volume populators are"
		}
	case *storagev1.StorageClass:
		if csitranslation.New().IsMigratableIntreePluginByName(object.Provisioner) {
			return "attaching and mounting in-tree volumes is"
		}
	case *corev1.PersistentVolume:
		if csitranslation.New().IsPVMigratable(object) {
			return "attaching and mounting in-tree volumes is"
		}
	}
	return ""
}

// notSimulated adds to the list that stands beside the verdict.
func (c *Cluster) notSimulated(what string) {
	if !slices.Contains(c.result.NotSimulated, what) {
		c.result.NotSimulated = append(c.result.NotSimulated, what)
	}
}

// sumUp tells where each claim and pod stands, and why for whatever is not there yet.
func (c *Cluster) sumUp() {
	if summary := c.explainer().Summary(); summary != "" {
		c.world.Note("why", "pvc,pod\n"+summary)
		// A chain of causes is indented, and what is ready has none.
		if strings.Contains(summary, "\n ") {
			c.Say("Not everything is ready. A run fails only if something goes wrong, and not because a manifest leaves Kubernetes waiting.")
		}
	}
}
