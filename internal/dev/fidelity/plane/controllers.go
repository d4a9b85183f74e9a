package plane

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Controllers holds the settings of kube-controller-manager and kube-scheduler.
type Controllers struct {
	// Logs is a folder inside the plane's.
	Logs string
	// Resync is the binder's period, which is 15 s in a real cluster.
	Resync time.Duration
	// Prefer names the node that a pod should get if the scheduler finds that it fits there.
	// Without it, the scheduler breaks ties at random.
	Prefer func(*corev1.Pod) string
	// More names controllers to run besides the usual ones, as in "job".
	More []string
}

// controllers are the ones that kube-controller-manager runs. The others have nothing to do with storage, and would
// slow the start.
var controllers = []string{
	"persistentvolume-binder", "persistentvolume-attach-detach", "persistentvolume-protection", "persistentvolumeclaim-protection",
	"persistentvolume-expander", "volumeattributesclass-protection", "ephemeral-volume", "statefulset", "deployment", "replicaset",
	"garbage-collector", "namespace", "serviceaccount", "node-lifecycle", "taint-eviction", "pod-garbage-collector",
	"root-ca-certificate-publisher", // A kubelet needs its ConfigMap to mount a pod's service account token.
}

const schedulerConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q}
leaderElection: {leaderElect: false}
extenders:
- {urlPrefix: "http://%s", prioritizeVerb: prioritize, weight: 1000, nodeCacheCapable: true}
`

// StartControllers runs kube-controller-manager and kube-scheduler until the group stops.
func (g *Group) StartControllers(config Controllers) error {
	p := g.plane
	if err := g.startManager(config.Logs, config.Resync, p.file("kubeconfig"), config.More...); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	extender := &http.Server{Handler: nodePreference(config.Prefer), ReadHeaderTimeout: time.Minute}
	context.AfterFunc(g.ctx, func() { _ = extender.Close() })
	g.running.Go(func() { _ = extender.Serve(listener) }) // It ends with ErrServerClosed.
	if err := os.WriteFile(p.file("scheduler.yaml"),
		fmt.Appendf(nil, schedulerConfig, p.file("kubeconfig"), listener.Addr()), 0o600); err != nil {
		return err
	}
	log := filepath.Join(config.Logs, "kube-scheduler")
	if err := g.launch(log, p.programs.paths["kube-scheduler"], "--config="+p.file("scheduler.yaml"),
		"--secure-port=0", "-v=2"); err != nil {
		return err
	}
	g.expectLog(log, "Caches populated")
	return nil
}

// StartLinkedManager runs kube-controller-manager behind a link until the group stops. It starts no scheduler. Logs and
// resync are as in Controllers.
func (g *Group) StartLinkedManager(logs string, resync time.Duration, link *Link) error {
	proxy, err := g.startProxy(manager, link)
	if err != nil {
		return err
	}
	return g.startManager(logs, resync, proxy.kubeconfig)
}

const manager = "kube-controller-manager"

func (g *Group) startManager(logs string, resync time.Duration, kubeconfig string, more ...string) error {
	log := filepath.Join(logs, manager)
	g.expectLog(log, `"Caches are synced" controller="persistent volume"`)
	g.expectLog(log, `"Caches are synced" controller="attach detach"`)
	return g.launch(log, g.plane.programs.paths[manager],
		"--kubeconfig="+kubeconfig, "--secure-port=0", "--leader-elect=false", "-v=2",
		"--controllers="+strings.Join(slices.Concat(controllers, more), "-controller,")+"-controller",
		"--flex-volume-plugin-dir="+g.plane.file("flex"),
		"--kube-api-qps=500", "--kube-api-burst=500", fmt.Sprint("--pvclaimbinder-sync-period=", resync))
}

// nodePreference is a scheduler extender that gives the preferred node the highest score. It filters no nodes.
type nodePreference func(*corev1.Pod) string

func (prefer nodePreference) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Pod       corev1.Pod
		NodeNames []string
	}
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	type priority struct {
		Host  string
		Score int
	}
	scores := []priority{}
	for _, node := range asked.NodeNames {
		if prefer != nil && node == prefer(&asked.Pod) {
			scores = append(scores, priority{node, 10})
		}
	}
	_ = json.NewEncoder(w).Encode(scores) // The scheduler logs a broken answer.
}
