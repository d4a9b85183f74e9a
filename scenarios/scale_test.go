//go:build unix

package scenarios_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

const (
	scaleClass = `apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard}
provisioner: mock.csi.io
volumeBindingMode: %s
`
	scaleClaim = `---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-%[1]d}
spec:
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
`
	scalePod = `---
apiVersion: v1
kind: Pod
metadata: {name: web-%[1]d}
spec:
  containers:
  - name: web
    image: nginx
    volumeMounts: [{name: data, mountPath: /data}]
  volumes:
  - name: data
    persistentVolumeClaim: {claimName: data-%[1]d}
`
)

func scaleManifests(bindingMode, each string, count int) string {
	var text strings.Builder
	fmt.Fprintf(&text, scaleClass, bindingMode)
	for i := range count {
		fmt.Fprintf(&text, each, i)
	}
	return text.String()
}

func BenchmarkScaleDay(b *testing.B) {
	for _, day := range []struct{ name, process, failing string }{
		{name: "idle"}, {"CreateVolume", "provisioner", "CreateVolume"}, {"ControllerPublishVolume", "attacher", "ControllerPublishVolume"},
	} {
		b.Run(day.name, func(b *testing.B) {
			measure(b, func() scenarios.Result {
				return scenarios.Play(func(c *scenarios.Cluster) {
					if day.failing != "" {
						c.Fail(day.process+" "+day.failing, "Internal", scenarios.Times(0))
					}
					c.Apply(scaleManifests("Immediate", scaleClaim+scalePod, 1))
					c.Advance(24 * time.Hour)
					if day.failing != "" {
						// The longest back-off is five minutes.
						require.Greater(c, callsOf(c.Trace(), day.failing), 24*60/5)
						assertions.Phase(c, "pod/web-0", "Pending")
						c.Release(day.process + " " + day.failing)
						c.Advance(10 * time.Minute)
					}
					assertions.ClaimBound(c, "default/data-0")
					assertions.PodRunning(c, "default/web-0")
				})
			})
		})
	}
}

func BenchmarkScaleClaims(b *testing.B) {
	for _, claims := range []int{500, 5000} {
		b.Run(strconv.Itoa(claims), func(b *testing.B) {
			manifests := scaleManifests("Immediate", scaleClaim, claims)
			measure(b, func() scenarios.Result {
				return runManifests(b, 2, manifests, func(c *scenarios.Cluster) {
					for i := range claims {
						assertions.ClaimBound(c, fmt.Sprint("default/data-", i))
					}
					require.Equal(c, claims, callsOf(c.Trace(), "CreateVolume"))
				})
			})
		})
	}
}

func BenchmarkScalePods(b *testing.B) {
	for _, pods := range []int{100, 1000} {
		b.Run(strconv.Itoa(pods), func(b *testing.B) {
			manifests := scaleManifests("WaitForFirstConsumer", scaleClaim+scalePod, pods)
			measure(b, func() scenarios.Result {
				return runManifests(b, pods/10, manifests, func(c *scenarios.Cluster) {
					for i := range pods {
						assertions.ClaimBound(c, fmt.Sprint("default/data-", i))
						assertions.PodRunning(c, fmt.Sprint("default/web-", i))
					}
					require.Equal(c, pods, callsOf(c.Trace(), "NodePublishVolume"))
				})
			})
		})
	}
}

func BenchmarkScaleDeletion(b *testing.B) {
	for _, pods := range []int{100, 500} {
		b.Run(strconv.Itoa(pods), func(b *testing.B) {
			manifests := scaleManifests("WaitForFirstConsumer", scaleClaim+scalePod, pods)
			measure(b, func() scenarios.Result {
				return runManifests(b, pods/10, manifests, func(c *scenarios.Cluster) {
					require.Equal(c, pods, callsOf(c.Trace(), "NodePublishVolume"))
					c.Delete("pod")
					c.Settle()
					c.Delete("pvc")
					c.Settle()
					assertions.Count(c, "pv", 0)
				})
			})
		})
	}
}

// runManifests does what "csisim run FILE" does, and fails if a call timed out in the crowd.
func runManifests(b *testing.B, nodes int, manifests string, check func(*scenarios.Cluster)) scenarios.Result {
	script, err := scenarios.Parse("scale.yaml", []byte(manifests))
	require.NoError(b, err)
	var names []string
	for i := range nodes {
		names = append(names, fmt.Sprint("node-", i+1))
	}
	return scenarios.Play(func(c *scenarios.Cluster) {
		c.Nodes(names...)
		script.Scenario(c)
		check(c)
		steps := c.Trace()
		for i := range steps {
			if step := &steps[i]; step.Kind == trace.CSIReply && step.Failure != nil {
				require.Fail(c, "a call failed", "%s: %s", step.Verb, step.Failure.Code)
			}
		}
	})
}

func callsOf(steps trace.Trace, method string) (calls int) {
	for i := range steps {
		if steps[i].Kind == trace.CSIRequest && steps[i].Verb == method {
			calls++
		}
	}
	return calls
}

// measure includes the logs, every check and the telling of the story.
func measure(b *testing.B, run func() scenarios.Result) {
	debug.FreeOSMemory()
	// This makes Linux forget the peak of the benchmarks before. Other systems report no peak.
	hasPeak := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) == nil
	before := cpuTime(b)
	for b.Loop() {
		result := run()
		require.NoError(b, errors.Join(result.BadInput, result.Undecided))
		require.Empty(b, result.Failures[:min(len(result.Failures), 3)])
		require.NoError(b, result.Trace.WriteStory(io.Discard, false))
		b.ReportMetric(float64(len(result.Trace)), "steps")
		b.ReportMetric(float64(len(result.Findings)), "findings")
		b.ReportMetric(result.Trace[len(result.Trace)-1].Time.Seconds(), "virtual-s")
	}
	b.ReportMetric((cpuTime(b)-before).Seconds()/float64(b.N), "cpu-s/op")
	if hasPeak {
		b.ReportMetric(peakMiB(b), "peak-MiB")
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func peakMiB(b *testing.B) float64 {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	require.NotNil(b, peak)
	kibibytes, err := strconv.ParseFloat(string(peak[1]), 64)
	require.NoError(b, err)
	return kibibytes / 1024
}
