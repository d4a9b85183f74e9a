//go:build linux

// Command hollow is Kubernetes' kubelet with its real volume manager and CSI plugin, on a machine that is only a folder.
// It runs no container, mounts nothing and listens on no port. Package plane builds and starts it.
//
// It is a module of its own, because k8s.io/kubernetes needs other versions of the k8s.io modules than csisim does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/kubelet/config/v1beta1"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/credentialprovider"
	"k8s.io/kubernetes/pkg/kubelet"
	kubeletconfig "k8s.io/kubernetes/pkg/kubelet/apis/config"
	configv1beta1 "k8s.io/kubernetes/pkg/kubelet/apis/config/v1beta1"
	"k8s.io/kubernetes/pkg/kubelet/config"
)

var (
	name            = flag.String("name", "", "the node's name")
	folder          = flag.String("folder", "", "the absolute path of the machine's folder; the root directory is kubelet in it")
	kubeconfig      = flag.String("kubeconfig", "", "the `file` that says how to reach the API server")
	bootID          = flag.String("boot-id", "", "a text that changes when the machine restarts")
	nodeLabels      = flag.String("node-labels", "", "the node's labels, as in a=b,c=d")
	syncFrequency   = flag.Duration("sync-frequency", time.Minute, "as for the kubelet")
	statusFrequency = flag.Duration("node-status-update-frequency", 10*time.Second, "as for the kubelet")
	emptyVolumes    = flag.Bool("empty-volumes", false, "mount an empty directory for each hostPath, local or nfs volume")
)

// address is the node's. A kubelet refuses a loopback address as its node IP, but takes one as its host name, and then
// does not ask DNS for another.
const address = "127.0.0.1"

func main() {
	klog.InitFlags(nil)
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "hollow:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if *name == "" || *kubeconfig == "" || !filepath.IsAbs(*folder) {
		return errors.New("--name, --kubeconfig and an absolute --folder are required")
	}
	root := filepath.Join(*folder, "kubelet")
	if err := confine(root); err != nil {
		return err
	}
	if err := feature.DefaultMutableFeatureGate.Set("MutableCSINodeAllocatableCount=true"); err != nil {
		return err
	}
	settings, err := configuration()
	if err != nil {
		return err
	}
	ownLabels, err := labels.ConvertSelectorToLabelsMap(*nodeLabels)
	if err != nil {
		return fmt.Errorf("--node-labels: %w", err)
	}
	ownLabels[corev1.LabelHostname] = *name
	dependencies, err := machine(ctx, root, settings)
	if err != nil {
		return err
	}
	k, err := kubelet.NewMainKubelet(ctx, settings, dependencies, &config.ContainerRuntimeOptions{}, address,
		types.NodeName(*name), nil, "", "", filepath.Join(*folder, "pki"), root, filepath.Join(*folder, "logs"), "", "",
		true, nil, nil, "", false, false, metav1.Duration{}, 1, -1, ownLabels, 0, false)
	if err != nil {
		return err
	}
	if err := replaceBlockHandler(k); err != nil {
		return err
	}
	k.BirthCry()
	k.StartGarbageCollection()
	k.Run(dependencies.PodConfig.Updates())
	return errors.New("the kubelet stopped")
}

// confine keeps the kubelet from finding programs such as mount, name servers, and the user's registry credentials.
func confine(root string) error {
	os.Clearenv()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("a hollow kubelet asks no name server")
	}}
	if err := os.MkdirAll(root, 0o750); err != nil {
		return err
	}
	// The search for credentials ends at the first file that it finds.
	credentialprovider.SetPreferredDockercfgPath(root)
	return errors.Join(os.WriteFile(filepath.Join(root, "config.json"), []byte(`{"auths":{}}`), 0o600), os.Chdir(*folder))
}

// configuration is Kubernetes' default, less what would touch the real machine or has nothing to do with volumes.
func configuration() (*kubeletconfig.KubeletConfiguration, error) {
	var defaults v1beta1.KubeletConfiguration
	configv1beta1.SetDefaults_KubeletConfiguration(&defaults)
	c := &kubeletconfig.KubeletConfiguration{}
	if err := configv1beta1.Convert_v1beta1_KubeletConfiguration_To_config_KubeletConfiguration(&defaults, c, nil); err != nil {
		return nil, err
	}
	c.SyncFrequency.Duration, c.NodeStatusUpdateFrequency.Duration = *syncFrequency, *statusFrequency
	c.MakeIPTablesUtilChains, c.CgroupsPerQOS, c.LocalStorageCapacityIsolation = false, false, false
	c.EnforceNodeAllocatable, c.EvictionHard, c.ResolverConfig = nil, nil, ""
	c.ImageGCHighThresholdPercent, c.RegistryPullQPS = 100, 0
	c.ContainerLogMaxSize = "-1" // This turns off the rotation of logs.
	c.VolumeStatsAggPeriod.Duration = 0
	c.ClusterDNS = []string{address}
	// A watch that takes over a second to start, as on a busy machine, would fail the mount of a pod's token.
	c.ConfigMapAndSecretChangeDetectionStrategy = kubeletconfig.GetChangeDetectionStrategy
	return c, nil
}

// connect makes the clients with the kubelet's own limits, and a recorder of Events.
func connect(ctx context.Context, c *kubeletconfig.KubeletConfiguration, d *kubelet.Dependencies) (record.EventRecorder, error) {
	base, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return nil, err
	}
	base.UserAgent, base.ContentType = "kubelet", runtime.ContentTypeProtobuf
	base.QPS, base.Burst = float32(c.KubeAPIQPS), int(c.KubeAPIBurst)
	heartbeat := rest.CopyConfig(base)
	heartbeat.QPS, heartbeat.Timeout = -1, 10*time.Second
	if d.KubeClient, err = kubernetes.NewForConfig(base); err != nil {
		return nil, err
	}
	if d.HeartbeatClient, err = kubernetes.NewForConfig(heartbeat); err != nil {
		return nil, err
	}
	if d.EventClient, err = typedcorev1.NewForConfig(base); err != nil {
		return nil, err
	}
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartStructuredLogging(3)
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: d.EventClient.Events("")})
	return events.NewRecorder(legacyscheme.Scheme, corev1.EventSource{Component: "kubelet", Host: *name}), nil
}
