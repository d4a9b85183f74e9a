package findings

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
)

func failWith(code codes.Code) fault {
	return func(context.Context, int, func()) error { return status.Error(code, "the plugin has failed") }
}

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

// deletePodWhileUncertain starts a pod for which a method takes effect, but times out. The retries fail at
// NodeGetCapabilities, or in a control time out again. It then deletes the pod, and ends the faults.
func (tc *testCluster) deletePodWhileUncertain(method string) {
	const capabilities = "NodeGetCapabilities"
	tc.faults.set(method, func(_ context.Context, nth int, serve func()) error {
		serve()
		if nth == 1 && !tc.control {
			tc.faults.set(capabilities, failWith(codes.Unavailable))
		}
		return status.Error(codes.DeadlineExceeded, "the plugin is slow")
	})
	tc.placePod()
	tc.await("the plugin has mounted the volume", func() bool { return tc.faults.count(method) > 0 })
	tc.awaitRetries()
	tc.delete(tc.podClient().Delete, podName)
	tc.await("the kubelet has given the pod up", func() bool {
		pods := tc.pods()
		return len(pods) == 0 || pods[0].Status.Phase == corev1.PodFailed
	})
	tc.awaitCaches()
	tc.faults.set(method, nil)
	tc.faults.set(capabilities, nil)
}

func forgetsUncertainMount(tc *testCluster) string {
	tc.startAllWithManager()
	tc.addBoundClaim()
	tc.deletePodWhileUncertain("NodePublishVolume")
	tc.expectTerminatingUntilRestart()
	tc.await("the volume is unstaged and detached", func() bool { return !tc.isStaged() && tc.nothingIsAttached() })
	tc.deletePodWhileUncertain("NodeStageVolume")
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
	tc.faults.set(method, failWith(code))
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
