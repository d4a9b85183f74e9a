package kubelet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// Upstream:
//   - pkg/kubelet/volumemanager/cache/actual_state_of_world.go: MarkRemountRequired
//   - pkg/volume/csi/csi_plugin.go: RequiresRemount
//   - pkg/kubelet/server/stats/volume_stat_calculator.go: StartOnce, calcAndStoreStats
//   - pkg/volume/csi/csi_metrics.go: GetMetrics
//
// Differs on purpose: the real kubelet republishes at each sync of a pod, and collects statistics, every minute or two
// for ever. At that rate a few idle days would use up a run's steps. The model does both once a minute at first, and
// then at intervals that double, until something happens that a driver may want to hear of. A driver that did not
// advertise GET_VOLUME_STATS at the mount is not asked again.

// steadyRounds is the number of rounds that come a minute apart.
const steadyRounds = 10

func (k *kubelet) republishes(v *volume) bool {
	driver := k.csiDriver(v.driver)
	return driver != nil && ptr.Deref(driver.Spec.RequiresRepublish, false)
}

// mountedVolumes lists the volumes that are mounted for a pod that has not ended.
func (p *pod) mountedVolumes() (volumes []*volume) {
	if p.finalPhase != "" {
		return nil
	}
	for _, name := range sortedKeys(p.volumes) {
		if v := p.volumes[name]; v != nil && v.mounts[p.object.UID].state == mounted && !slices.Contains(volumes, v) {
			volumes = append(volumes, v)
		}
	}
	return volumes
}

// restartRounds begins a pod's periodic calls anew, if it needs any. It uses plain timers, which the simulator does not
// know of, so that Settle does not wait for calls that repeat for ever.
func (k *kubelet) restartRounds(p *pod) {
	p.stopRounds()
	needed, longest := false, 30*24*time.Hour
	for _, v := range p.volumes {
		if v == nil || p.finalPhase != "" {
			continue
		}
		if k.republishes(v) {
			longest = min(longest, renewalWindow(k.csiDriver(v.driver)))
		}
		needed = needed || v.hasStats || k.republishes(v)
	}
	if !needed {
		return
	}
	uid := string(p.object.UID)
	ctx, stop := context.WithCancel(k.process.Context())
	p.stopRounds, p.roundsBegan = stop, time.Now()
	k.process.Go(func() {
		for round, interval := 1, syncPeriod; ; round++ {
			if round > steadyRounds {
				interval = min(2*interval, longest)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(interval):
				k.remountWorkers.add(uid)
				k.statsWorkers.add(uid)
			}
		}
	})
}

// restartAllRounds follows a change of a Secret, of a CSIDriver or of a plugin. It restarts a pod's rounds at most once
// a minute, so that frequent changes cannot put them off for ever.
func (k *kubelet) restartAllRounds(string) {
	for _, p := range k.pods {
		if (p.roundsBegan.IsZero() || time.Since(p.roundsBegan) > syncPeriod) && len(p.mountedVolumes()) > 0 {
			k.restartRounds(p)
		}
	}
}

// requestRepublish syncs a pod, if one of its drivers asks for volumes to be published again.
func (k *kubelet) requestRepublish(uid string) {
	p := k.pods[types.UID(uid)]
	if p != nil && slices.ContainsFunc(p.mountedVolumes(), k.republishes) {
		k.syncNow(p)
	}
}

func (k *kubelet) markRemounts(p *pod) {
	p.republishDue = false
	for _, v := range p.mountedVolumes() {
		if k.republishes(v) {
			v.mounts[p.object.UID].remount = true
			k.volumeWorkers.add(string(v.name))
		}
	}
}

// syncStats takes no part in the volume's operations, so its call can overlap any of them. A failure is only logged.
func (k *kubelet) syncStats(ctx context.Context, uid string) (time.Duration, error) {
	p := k.pods[types.UID(uid)]
	if p == nil {
		return 0, nil
	}
	for _, v := range p.mountedVolumes() {
		data := k.machine.published[podVolume{p.object.UID, v.name}]
		if !v.hasStats || data == nil {
			continue
		}
		err := k.callDriver(ctx, v.driver, func(ctx context.Context, client csi.NodeClient) error {
			return getStats(ctx, client, data.handle, data.path)
		})
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		if err != nil {
			klog.FromContext(ctx).Error(err, "Failed to calculate volume metrics", "pod", klog.KObj(p.object), "volume", v.name)
		}
	}
	return 0, nil
}

func getStats(ctx context.Context, client csi.NodeClient, handle, path string) error {
	has, err := nodeCapabilities(ctx, client)
	if err != nil || !has[csi.NodeServiceCapability_RPC_GET_VOLUME_STATS] {
		return err
	}
	response, err := client.NodeGetVolumeStats(ctx, &csi.NodeGetVolumeStatsRequest{VolumeId: handle, VolumePath: path})
	if err == nil && response.GetUsage() == nil {
		return errors.New("failed to get usage from response. usage is nil")
	}
	return err
}
