package findings

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
)

func (tc *testCluster) restartKubelet() {
	tc.do(tc.node.KillKubelet)
	tc.do(tc.node.StartKubelet)
}

func (tc *testCluster) expectDetachWhileStaged() {
	tc.expectOutcome("a staged volume is detached", func() bool { return tc.isStaged() && tc.nothingIsAttached() },
		tc.nothingIsAttached)
}

// expectTerminatingUntilRestart is for a pod that has been deleted.
func (tc *testCluster) expectTerminatingUntilRestart() {
	tc.expectStuck("the pod stays Terminating", tc.podIsGone)
	if !tc.control {
		tc.restartKubelet()
		tc.expect("a restart ends it", tc.within(longTimeout, tc.podIsGone))
	}
}

// restartLeaksMount has as its control a restart while the pod runs.
func restartLeaksMount(tc *testCluster) string {
	tc.startWithMount()
	if tc.control {
		tc.restartKubelet()
	}
	unstage := tc.faults.delay("NodeUnstageVolume")
	tc.deletePod()
	tc.await("the plugin is asked to unstage", func() bool { return tc.faults.count("NodeUnstageVolume") > 0 })
	if !tc.control {
		tc.restartKubelet()
		tc.awaitCaches() // The plugin must have seen that its caller is gone.
	}
	unstage()
	tc.expectDetachWhileStaged()
	return "after a restart between unpublish and unstage, the volume is detached while it is staged"
}

const getCapabilities = "NodeGetCapabilities"

// deletePodDuringRetry starts a pod for which a method takes effect, but times out. It deletes the pod while the retry
// waits for NodeGetCapabilities, which then fails. In a control, that call succeeds.
func (tc *testCluster) deletePodDuringRetry(method string) {
	deleted := make(chan struct{})
	slowCapabilities := func(ctx context.Context, _ int, serve func()) error {
		if err := serveAfter(ctx, deleted, serve); err != nil || tc.control {
			return err
		}
		return status.Error(codes.Unavailable, "the plugin has failed")
	}
	tc.faults.set(method, func(_ context.Context, nth int, serve func()) error {
		serve()
		if nth == 1 {
			tc.faults.set(getCapabilities, slowCapabilities)
		}
		return status.Error(codes.DeadlineExceeded, "the plugin is slow")
	})
	tc.placePod()
	tc.await("the plugin has mounted the volume", func() bool { return tc.faults.count(method) > 0 })
	tc.awaitRetries()
	tc.delete(tc.podClient().Delete, podName)
	tc.within(quietPeriod, func() bool { return false }) // Nothing in the API says that the kubelet has given the volume up.
	close(deleted)
	tc.awaitCaches()
}

func forgetsUncertainMount(tc *testCluster) string {
	tc.startAllWithManager()
	tc.addBoundClaim()
	tc.deletePodDuringRetry("NodePublishVolume")
	tc.faults.set(getCapabilities, nil)
	tc.expectTerminatingUntilRestart()
	tc.await("the volume is unstaged and detached", func() bool { return !tc.isStaged() && tc.nothingIsAttached() })
	tc.deletePodDuringRetry("NodeStageVolume")
	tc.await("the pod is gone", tc.podIsGone)
	tc.faults.set(getCapabilities, nil)
	tc.expectDetachWhileStaged()
	return "a forgotten publish keeps a pod Terminating until a restart, and a forgotten stage is detached"
}

// deletesVolumeData has as its control a code that is not final.
func deletesVolumeData(tc *testCluster) string {
	const method = "NodePublishVolume"
	tc.startWithMount()
	code := codes.Internal
	if tc.control {
		code = codes.Unavailable
	}
	tc.faults.set(method, func(context.Context, int, func()) error { return status.Error(code, "the plugin has failed") })
	tc.do(tc.node.Reboot)
	tc.await("the publish has failed and is retried", func() bool { return tc.faults.count(method) > 1 })
	tc.delete(tc.podClient().Delete, podName)
	tc.expectTerminatingUntilRestart()
	return "after a reboot and a publish that fails finally, a pod stays Terminating until the kubelet restarts"
}

// volumeNamedTwice has as its control one name in both mounts.
func volumeNamedTwice(tc *testCluster) string {
	tc.startAllWithManager()
	tc.addBoundClaim()
	pod := newPod(podName, claimName)
	pod.Spec.NodeName = "node-1"
	second := pod.Spec.Volumes[0]
	if !tc.control {
		second.Name = "again"
		pod.Spec.Volumes = append(pod.Spec.Volumes, second)
	}
	container := &pod.Spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: second.Name, MountPath: "/again"})
	create(tc, tc.podClient().Create, pod)
	tc.await("the volume is published", tc.isPublished)
	tc.expectStuck("the pod does not start", tc.podRuns)
	return "a pod that names one claim twice does not start, although its volume is published"
}
