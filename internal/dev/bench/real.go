package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/tools/txtar"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/script"
)

func measureReal(ctx context.Context) (f figures, err error) {
	programs, err := plane.Find(ctx, os.Stdout)
	if err != nil {
		return f, err
	}
	fmt.Printf("The real one is %s on every core, with real kubelets that run no containers.\n", programs.Versions)
	fmt.Println("Building its sidecars and its kubelet takes minutes the first time.")
	sidecars, err := plane.BuildSidecars(ctx, names.Provisioner, names.Attacher)
	if err != nil {
		return f, err
	}
	kubelet, err := plane.BuildKubelet(ctx)
	if err != nil {
		return f, err
	}
	began := time.Now()
	real, err := plane.Start(ctx, programs, *out, plane.MutableAttachLimits)
	if err != nil {
		return f, err
	}
	defer func() {
		// If a program died, report that, and not the failed request that followed.
		if cause := context.Cause(real.Context()); cause != nil {
			err = cause
		}
		err = errors.Join(err, real.Stop())
	}()
	group := real.Group()
	defer group.Stop()
	if err := startCluster(group, sidecars, kubelet); err != nil {
		return f, err
	}
	f.start = time.Since(began)

	life, err := newRealLifecycle(real.Context(), real.Client)
	if err != nil {
		return f, err
	}
	if f.lifecycle, err = meanTime(ctx, *realRuns, func() error { return life.run(real.Context()) }); err != nil {
		return f, err
	}
	f.mebibytes, err = residentMiB(ctx, real.ProcessIDs()...)
	return f, err
}

func startCluster(group *plane.Group, sidecars plane.Sidecars, kubelet plane.Kubelet) error {
	mock := driver.NewMock(driver.MockConfig{}).Driver()
	socket, err := group.Serve(mock)
	if err := errors.Join(err, group.StartControllers(plane.Controllers{Resync: 15 * time.Second})); err != nil {
		return err
	}
	for _, name := range []string{"node-1", "node-2"} {
		// At its default period, a kubelet would take up to 10 s to report a volume, once for each mount and unmount.
		config := plane.NodeConfig{Name: name, Drivers: []driver.Driver{mock}, Flags: plane.ShortPeriods()}
		if _, err := group.AddNode(kubelet, config); err != nil {
			return err
		}
	}
	for _, role := range []names.Role{names.Provisioner, names.Attacher} {
		// At their default rate, the sidecars would queue for the API.
		unthrottled := []string{"--kube-api-qps=500", "--kube-api-burst=500"}
		if _, err := group.Deploy(sidecars, plane.Deployment{Role: role, Socket: socket, Flags: unthrottled}); err != nil {
			return err
		}
	}
	return group.Ready()
}

// realLifecycle does what the scenario's script does. It looks only at its own caches, so its waits cost the cluster nothing.
type realLifecycle struct {
	client kubernetes.Interface
	class  storagev1.StorageClass
	claim  corev1.PersistentVolumeClaim
	pod    corev1.Pod

	pods, claims, volumes, attachments cache.Store
}

func newRealLifecycle(ctx context.Context, client kubernetes.Interface) (*realLifecycle, error) {
	text, err := script.BundledText(scenario)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, file := range txtar.Parse(text).Files {
		files[file.Name] = file.Data
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	core := factory.Core().V1()
	l := &realLifecycle{
		client: client, pods: core.Pods().Informer().GetStore(), claims: core.PersistentVolumeClaims().Informer().GetStore(),
		volumes:     core.PersistentVolumes().Informer().GetStore(),
		attachments: factory.Storage().V1().VolumeAttachments().Informer().GetStore(),
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return l, errors.Join(yaml.Unmarshal(files["class.yaml"], &l.class), yaml.Unmarshal(files["claim.yaml"], &l.claim),
		yaml.Unmarshal(files["pod.yaml"], &l.pod))
}

func (l *realLifecycle) run(ctx context.Context) error {
	classes, core := l.client.StorageV1().StorageClasses(), l.client.CoreV1()
	claims, pods := core.PersistentVolumeClaims(metav1.NamespaceDefault), core.Pods(metav1.NamespaceDefault)
	_, classErr := classes.Create(ctx, &l.class, metav1.CreateOptions{})
	_, claimErr := claims.Create(ctx, &l.claim, metav1.CreateOptions{})
	_, podErr := pods.Create(ctx, &l.pod, metav1.CreateOptions{})
	if err := errors.Join(classErr, claimErr, podErr); err != nil {
		return err
	}
	if err := await(ctx, "the pod to run", func() bool {
		seen := l.pods.List()
		return len(seen) == 1 && seen[0].(*corev1.Pod).Status.Phase == corev1.PodRunning
	}); err != nil {
		return err
	}
	if err := errors.Join(pods.Delete(ctx, l.pod.Name, metav1.DeleteOptions{}),
		claims.Delete(ctx, l.claim.Name, metav1.DeleteOptions{})); err != nil {
		return err
	}
	if err := await(ctx, "everything to go", func() bool {
		return len(l.pods.ListKeys())+len(l.claims.ListKeys())+len(l.volumes.ListKeys())+len(l.attachments.ListKeys()) == 0
	}); err != nil {
		return err
	}
	return classes.Delete(ctx, l.class.Name, metav1.DeleteOptions{})
}

func await(ctx context.Context, what string, done func() bool) error {
	err := wait.PollUntilContextTimeout(ctx, time.Millisecond, 2*time.Minute, true,
		func(context.Context) (bool, error) { return done(), nil })
	if err != nil {
		return fmt.Errorf("waiting for %s (logs are in %s): %w", what, *out, err)
	}
	return nil
}
