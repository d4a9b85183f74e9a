package sidecar

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kubernetes-csi/csi-lib-utils/leaderelection"
	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	clientelection "k8s.io/client-go/tools/leaderelection"
	"k8s.io/utils/ptr"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim"
)

// Upstream:
//   - csi-lib-utils/leaderelection/leader_election.go: NewLeaderElection, Run
//
// Differs on purpose: the election is upstream's code, but a replica's identity is its process name and not its host
// name, and the default namespace is "default".

func defineElection(set *pflag.FlagSet) {
	set.Bool("leader-election", false, "")
	set.String("leader-election-namespace", "", "")
	set.Duration("leader-election-lease-duration", 15*time.Second, "")
	set.Duration("leader-election-renew-deadline", 10*time.Second, "")
	set.Duration("leader-election-retry-period", 5*time.Second, "")
}

// electionTimes ignores the errors, because ParseFlags has defined the flags.
func electionTimes(set *pflag.FlagSet) (lease, renew, retry time.Duration) {
	lease, _ = set.GetDuration("leader-election-lease-duration")
	renew, _ = set.GetDuration("leader-election-renew-deadline")
	retry, _ = set.GetDuration("leader-election-retry-period")
	return lease, renew, retry
}

// checkElection refuses the times that would make client-go panic.
func checkElection(set *pflag.FlagSet) error {
	switch lease, renew, retry := electionTimes(set); {
	case retry < 100*time.Millisecond:
		return errors.New("--leader-election-retry-period must be at least 100ms")
	case float64(renew) <= clientelection.JitterFactor*float64(retry):
		return errors.New("--leader-election-renew-deadline must be more than 1.2 times the retry period")
	case lease <= renew:
		return errors.New("--leader-election-lease-duration must be more than the renew deadline")
	}
	return nil
}

// Lead calls run. With --leader-election it first waits until this replica holds the Lease named lock, and the
// process exits if it loses the Lease.
func Lead(p *sim.Process, set *pflag.FlagSet, lock string, run func()) {
	if elects, _ := set.GetBool("leader-election"); !elects {
		run()
		return
	}
	// Each driver has a Lease of its own, so the identity can leave out the driver's name.
	identity := names.ParseProcess(p.Name())
	c := &candidate{process: p, driver: identity.Driver}
	identity.Driver = ""
	c.update(func() {})
	p.OnPeerChange(c.peerChanged)
	context.AfterFunc(p.Context(), func() { c.update(func() {}) })

	election := leaderelection.NewLeaderElection(electionClient{p.Client(), c}, lock, func(context.Context) {
		c.update(func() { c.leading = true })
		p.Go(run)
	})
	namespace, _ := set.GetString("leader-election-namespace")
	lease, renew, retry := electionTimes(set)
	election.WithContext(p.Context())
	election.WithIdentity(identity.String())
	election.WithNamespace(cmp.Or(namespace, metav1.NamespaceDefault))
	election.WithLeaseDuration(lease)
	election.WithRenewDeadline(renew)
	// A retry that fell due together with the renew deadline would race it.
	election.WithRetryPeriod(retry + time.Microsecond)
	Must(p, election.Run(), "Failed to initialize leader election")
}

// candidate tracks an election by observing the calls on its Lease. The simulator cannot see the elector's timers, so
// candidate keeps Settle waiting while the election is undecided.
type candidate struct {
	process *sim.Process
	driver  string

	mutex   sync.Mutex
	leading bool
	// holder is the process that held the Lease at the latest call. It is empty if that is not known.
	holder string
	// interrupted says that the process has been frozen during the latest call.
	interrupted bool
	done        func()
}

// update applies a change, and then marks the process busy or idle. The election is decided if the Lease's holder is
// running and not frozen, and this replica knows whether it is that holder.
func (c *candidate) update(change func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	change()
	p := c.process
	decided := p.Context().Err() != nil || p.Active(c.holder) && c.leading == (c.holder == p.Name())
	if decided && c.done != nil {
		c.done()
		c.done = nil
	} else if !decided && c.done == nil {
		c.done = p.Busy()
	}
}

func (c *candidate) peerChanged(process string) {
	c.update(func() {
		if process == c.process.Name() {
			c.holder, c.interrupted = "", true
		}
	})
}

// call sends a Lease request with the elector's deadline, which the process's usual client would ignore, and notes
// who holds the Lease.
func (c *candidate) call(
	ctx context.Context, send func(coordination.CoordinationV1Interface) (*coordinationv1.Lease, error),
) (*coordinationv1.Lease, error) {
	c.update(func() { c.interrupted = !c.process.Active(c.process.Name()) })
	lease, err := send(c.process.ClientWithin(ctx).CoordinationV1())
	c.update(func() {
		c.holder = ""
		if err == nil {
			holder := names.ParseProcess(ptr.Deref(lease.Spec.HolderIdentity, ""))
			holder.Driver = c.driver
			c.holder = holder.String()
		}
	})
	return lease, err
}

// electionClient, electionGroup and leases route the elector's requests through a candidate.
type electionClient struct {
	kubernetes.Interface
	candidate *candidate
}

func (e electionClient) CoordinationV1() coordination.CoordinationV1Interface {
	return electionGroup{e.Interface.CoordinationV1(), e.candidate}
}

type electionGroup struct {
	coordination.CoordinationV1Interface
	candidate *candidate
}

func (e electionGroup) Leases(namespace string) coordination.LeaseInterface {
	return leases{e.CoordinationV1Interface.Leases(namespace), e.candidate, namespace}
}

type leases struct {
	coordination.LeaseInterface
	*candidate
	namespace string
}

func (l leases) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	return l.call(ctx, func(group coordination.CoordinationV1Interface) (*coordinationv1.Lease, error) {
		return group.Leases(l.namespace).Get(ctx, name, options)
	})
}

func (l leases) Create(
	ctx context.Context, lease *coordinationv1.Lease, options metav1.CreateOptions,
) (*coordinationv1.Lease, error) {
	return l.call(ctx, func(group coordination.CoordinationV1Interface) (*coordinationv1.Lease, error) {
		return group.Leases(l.namespace).Create(ctx, lease, options)
	})
}

func (l leases) Update(
	ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions,
) (*coordinationv1.Lease, error) {
	stored, err := l.call(ctx, func(group coordination.CoordinationV1Interface) (*coordinationv1.Lease, error) {
		return group.Leases(l.namespace).Update(ctx, lease, options)
	})
	l.mutex.Lock()
	defer l.mutex.Unlock()
	// A really frozen elector would not have begun this renewal, nor started its deadline. But its timer cannot be
	// stopped. So the renewal is reported as successful, and the elector continues as if it had been frozen just
	// after one.
	if l.leading && l.interrupted && errors.Is(err, context.DeadlineExceeded) {
		return lease, nil
	}
	return stored, err
}
