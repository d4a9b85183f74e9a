// Package plane runs a real Kubernetes control plane on loopback, with the real sidecars, a CSI driver on a socket, and
// a real kubelet for each node.
package plane

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// MutableAttachLimits is the feature gate that a simulated cluster has and Kubernetes by default has not. The kubelets
// always have it.
const MutableAttachLimits = "MutableCSINodeAllocatableCount"

// Plane is a control plane: etcd, kube-apiserver, and whatever has been started on them.
type Plane struct {
	// Config reaches the API server as an administrator, with no rate limit.
	Config *rest.Config
	// Client is made from Config.
	Client kubernetes.Interface

	programs Programs
	gates    []string
	// state is the folder for keys, sockets and etcd's data. It is removed when the plane stops.
	state, logs string
	ctx         context.Context
	cancel      context.CancelCauseFunc
	servers     *Group
	// processes holds the id of each running program as a key.
	processes sync.Map
}

// Start starts etcd and kube-apiserver, with the ServiceAccount default/default, the snapshot kinds and no controllers.
// Each program's output goes to a file under logs. The API server has the given feature gates turned on. Call Stop
// unless there is an error.
func Start(ctx context.Context, programs Programs, logs string, gates ...string) (*Plane, error) {
	return start(ctx, programs, logs, "", gates)
}

// StartAnother starts a plane like this one, which ends when this one does at the latest. It has the same folder for
// logs, and those of its etcd and kube-apiserver go to a subfolder of the given name. Call Stop unless there is an error.
func (p *Plane) StartAnother(name string) (*Plane, error) {
	return start(p.ctx, p.programs, p.logs, name, p.gates)
}

func start(ctx context.Context, programs Programs, logs, serverLogs string, gates []string) (*Plane, error) {
	state, err := os.MkdirTemp("", "csisim-plane-")
	if err != nil {
		return nil, err
	}
	p := &Plane{programs: programs, gates: gates, state: state, logs: logs}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	p.servers = p.Group()
	if err := p.startServers(serverLogs); err != nil {
		return nil, errors.Join(err, p.Stop())
	}
	return p, nil
}

// Context ends when the plane stops or one of its programs dies. Its cause says which.
func (p *Plane) Context() context.Context { return p.ctx }

// Stop kills etcd and kube-apiserver, waits for them, and removes all but their logs.
func (p *Plane) Stop() error {
	p.cancel(nil)
	p.servers.Stop()
	return os.RemoveAll(p.state)
}

// ProcessIDs lists the programs that are running.
func (p *Plane) ProcessIDs() (ids []int) {
	for id := range p.processes.Range {
		ids = append(ids, id.(int))
	}
	return ids
}

func (p *Plane) file(name string) string { return filepath.Join(p.state, name) }

func (p *Plane) startServers(logs string) error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	if err := p.writeCredentials(fmt.Sprintf("https://127.0.0.1:%d", ports[0])); err != nil {
		return err
	}
	etcd, peer := fmt.Sprintf("http://127.0.0.1:%d", ports[1]), fmt.Sprintf("http://127.0.0.1:%d", ports[2])
	if err := p.servers.launch(filepath.Join(logs, "etcd"), p.programs.paths["etcd"],
		"--data-dir="+p.file("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer); err != nil {
		return err
	}
	var enabled []string
	for _, gate := range p.gates {
		enabled = append(enabled, gate+"=true")
	}
	if err := p.servers.launch(filepath.Join(logs, "kube-apiserver"), p.programs.paths["kube-apiserver"],
		"--etcd-servers="+etcd,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprint("--secure-port=", ports[0]),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file="+p.file("serving.crt"), "--tls-private-key-file="+p.file("serving.key"),
		"--token-auth-file="+p.file("tokens.csv"), "--authorization-mode=RBAC", "--allow-privileged",
		"--feature-gates="+strings.Join(enabled, ","),
		"--service-account-issuer=csisim", "--service-account-key-file="+p.file("serving.key"),
		"--service-account-signing-key-file="+p.file("serving.key")); err != nil {
		return err
	}
	if err := p.await("kube-apiserver", func() error {
		if err := p.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(5 * time.Second).Do(p.ctx).Error(); err != nil {
			return err
		}
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
		if _, err := p.Client.CoreV1().ServiceAccounts("default").Create(p.ctx, account,
			metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	}); err != nil {
		return err
	}
	return p.installSnapshotKinds()
}

func (p *Plane) writeCredentials(address string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	token := rand.Text()
	p.Config = &rest.Config{
		Host: address, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
		QPS: -1, WarningHandler: rest.NoWarnings{},
	}
	if err := errors.Join(
		cert.WriteCert(p.file("serving.crt"), certificate),
		keyutil.WriteKey(p.file("serving.key"), key),
		os.WriteFile(p.file("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		p.writeKubeconfig(p.file("kubeconfig"), address),
	); err != nil {
		return err
	}
	p.Client, err = kubernetes.NewForConfig(p.Config)
	return err
}

func (p *Plane) writeKubeconfig(file, address string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"plane": {Server: address, CertificateAuthorityData: p.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: p.Config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"plane": {Cluster: "plane", AuthInfo: "admin"}},
		CurrentContext: "plane",
	}, file)
}
