package replay

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/names"
)

// Actions compares random sequences of actions on claims, volumes and classes, after each action.
// They run side by side on one real cluster, each under its own names.
func Actions(config Config, seed uint64, sequences, length int) (*compare.Tally, error) {
	tally := &compare.Tally{Subject: "Settled states after random actions", Known: known}
	var plans []*plan
	for i := range uint64(sequences) {
		plan, err := randomPlan(seed+i, length)
		if err != nil {
			return nil, err
		}
		plans = append(plans, plan)
	}
	if len(plans) == 0 {
		return tally, nil
	}
	return tally, withCluster(config, "actions", plans[0], []driverSetup{{}}, func(c *realCluster) error {
		outcomes, failures := make([][]outcome, len(plans)), make([]error, len(plans))
		var replaying sync.WaitGroup
		for i, plan := range plans {
			replaying.Go(func() { outcomes[i], failures[i] = c.replay(plan, tally) })
		}
		replaying.Wait()
		config.count(tally, slices.Concat(outcomes...))
		return cmp.Or(failures...)
	})
}

func randomPlan(seed uint64, length int) (*plan, error) {
	prefix := fmt.Sprintf("s%d-", seed)
	return makePlan(fmt.Sprint("sequence ", seed), prefix, func(c *cluster.Cluster) {
		u := &user{Cluster: c, prefix: prefix, random: rand.New(rand.NewPCG(seed, 0))}
		u.createClass()
		c.Settle()
		for done := 1; done < length; {
			if pick(u, u.createClass, u.createClaim, u.createClaim, u.createClaim, u.createVolume, u.createVolume,
				u.deleteClaim, u.deleteClaim, u.deleteVolume, u.deleteClass, u.changePolicy, u.freeVolume, u.forceVolume)() {
				c.Settle()
				done++
			}
		}
	})
}

// user takes random actions. An action returns false if it does not apply, or if its outcome on a real cluster would
// depend on chance.
type user struct {
	*cluster.Cluster
	prefix string
	random *rand.Rand
	// volumes counts the static PVs, to give each its own size. The real binder chooses among equal ones by chance.
	volumes int
}

func pick[T any](u *user, from ...T) T { return from[u.random.IntN(len(from))] }

func (u *user) className() string {
	return u.prefix + pick(u, "class-a", "class-a", "class-a", "class-b")
}

func (u *user) claimName() string { return u.prefix + pick(u, "claim-a", "claim-b", "claim-c") }

func (u *user) volumeName() string { return u.prefix + pick(u, "volume-a", "volume-b", "volume-c") }

func (u *user) volumeMode() string {
	return pick(u, "Filesystem", "Filesystem", "Filesystem", "Filesystem", "Block")
}

func (u *user) all(kind string) []runtime.Object {
	objects, err := u.Objects(kind)
	if err != nil {
		u.Errorf("%v", err)
		u.FailNow()
	}
	return objects
}

func (u *user) create(kind, name, manifest string) bool {
	if len(u.all(kind+"/"+name)) > 0 {
		return false
	}
	u.Apply(manifest)
	return true
}

func (u *user) createClass() bool {
	name := u.className()
	return u.create(names.SC, name, fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s},
  provisioner: %s, reclaimPolicy: %s, volumeBindingMode: %s}`,
		name, pick(u, "mock.csi.io", "mock.csi.io", "kubernetes.io/no-provisioner"), pick(u, "Delete", "Delete", "Retain"),
		pick(u, "Immediate", "Immediate", "Immediate", "Immediate", "WaitForFirstConsumer")))
}

func (u *user) createClaim() bool {
	name := u.claimName()
	return u.create(names.PVC, name, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
  spec: {storageClassName: %s, accessModes: [%s], volumeMode: %s, resources: {requests: {storage: %s}}, %s}}`,
		name, u.className(), pick(u, "ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany"), u.volumeMode(), pick(u, "1Gi", "1Gi", "2Gi"),
		pick(u, "", "", "", "", "volumeName: "+u.volumeName(), "selector: {matchLabels: {tier: gold}}")))
}

func (u *user) createVolume() bool {
	name, claim, claimRef := u.volumeName(), u.claimName(), ""
	taken := slices.ContainsFunc(u.all(names.PV), func(object runtime.Object) bool {
		ref := object.(*corev1.PersistentVolume).Spec.ClaimRef
		return ref != nil && ref.Name == claim
	})
	if u.random.IntN(3) == 0 && !taken {
		claimRef = "claimRef: {namespace: default, name: " + claim + "}"
	}
	u.volumes++
	return !u.claimsCompete() && u.create(names.PV, name, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s, labels: {tier: %s}},
  spec: {storageClassName: %s, accessModes: [%s], volumeMode: %s, capacity: {storage: %dMi}, persistentVolumeReclaimPolicy: %s,
    csi: {driver: mock.csi.io, volumeHandle: %[1]s}, %[8]s}}`,
		name, pick(u, "gold", "silver"), u.className(), pick(u, "ReadWriteOnce", "ReadWriteOnce, ReadWriteMany"), u.volumeMode(),
		pick(u, 1024, 2048, 3072)+u.volumes, pick(u, "Retain", "Retain", "Delete"), claimRef))
}

// claimsCompete reports whether several PVCs are waiting, so that a free PV would go to whichever one a resync happens
// to reach first.
func (u *user) claimsCompete() bool {
	return len(slices.DeleteFunc(u.all(names.PVC), func(object runtime.Object) bool {
		return object.(*corev1.PersistentVolumeClaim).Status.Phase == corev1.ClaimBound
	})) > 1
}

// change acts on a random object of a kind, among those that are suitable.
func (u *user) change(kind string, suits func(metav1.Object) bool, act func(reference string)) bool {
	objects := slices.DeleteFunc(u.all(kind), func(object runtime.Object) bool { return !suits(object.(metav1.Object)) })
	if len(objects) > 0 {
		act(kind + "/" + pick(u, objects...).(metav1.Object).GetName())
	}
	return len(objects) > 0
}

func alive(object metav1.Object) bool { return object.GetDeletionTimestamp() == nil }

func (u *user) remove(reference string) { u.Delete(reference) }

func (u *user) patcher(patch string) func(string) {
	return func(reference string) { u.Patch(reference, types.MergePatchType, patch) }
}

func (u *user) deleteClaim() bool { return u.change(names.PVC, alive, u.remove) }

func (u *user) deleteVolume() bool { return u.change(names.PV, alive, u.remove) }

func (u *user) deleteClass() bool {
	return u.random.IntN(2) == 0 && u.change(names.SC, alive, u.remove)
}

func (u *user) changePolicy() bool {
	policy := pick(u, corev1.PersistentVolumeReclaimRetain, corev1.PersistentVolumeReclaimDelete)
	return u.change(names.PV, func(object metav1.Object) bool {
		return object.(*corev1.PersistentVolume).Spec.PersistentVolumeReclaimPolicy != policy
	}, u.patcher(fmt.Sprintf("spec: {persistentVolumeReclaimPolicy: %s}", policy)))
}

// freeVolume makes a volume that has lost its claim available again, at a size of its own.
func (u *user) freeVolume() bool {
	u.volumes++
	return !u.claimsCompete() && u.change(names.PV, func(object metav1.Object) bool {
		phase := object.(*corev1.PersistentVolume).Status.Phase
		return phase == corev1.VolumeReleased || phase == corev1.VolumeFailed
	}, u.patcher(fmt.Sprintf("spec: {claimRef: null, capacity: {storage: %dMi}}", 2048+u.volumes)))
}

func (u *user) forceVolume() bool {
	return u.change(names.PV, func(object metav1.Object) bool { return !alive(object) }, u.patcher("metadata: {finalizers: null}"))
}
