package remedy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/shell"
	"github.com/csisim/csisim/internal/why"
	"github.com/csisim/csisim/sim/trace"
)

const maxLookups = 12

// lookups returns the commands that would show what the chains lack. None changes anything.
func (d *dump) lookups() (commands []string) {
	for _, stuck := range d.Stuck {
		for _, blocker := range stuck.Blockers {
			if blocker.Type == why.AttachedElsewhere && !d.excerpt {
				continue
			}
			for _, other := range stuck.Blockers {
				if other.Role == blocker.Role {
					blocker.Driver = cmp.Or(blocker.Driver, other.Driver)
				}
			}
			commands = append(commands, lookupsFor(blocker)...)
		}
	}
	commands = unique(commands, func(command string) string { return command })
	commands = commands[:min(len(commands), maxLookups)]
	if d.excerpt {
		kinds := "pvc,pv,pod,volumeattachment,node,sc,csidriver,csinode,event"
		// kubectl refuses these where their CRDs are not installed.
		if d.kinds[names.VS] || d.kinds[names.VSC] {
			kinds += ",volumesnapshot,volumesnapshotcontent,volumesnapshotclass"
		}
		commands = append(commands, "kubectl get "+kinds+" -A -o yaml  # a whole dump")
	}
	return commands
}

func lookupsFor(blocker why.Blocker) []string {
	switch blocker.Type {
	case why.NotShown:
		return []string{describe(blocker.Object)}
	case why.Silent, why.CallFails, why.CallHangs:
		return logsOf(blocker)
	case why.Unregistered:
		commands := []string{podsOn(blocker.Node), describe(trace.Ref{Kind: names.CSINode, Name: blocker.Node})}
		return append(commands, sidecarLog("node-driver-registrar", blocker.Driver))
	case why.AttachedElsewhere:
		return []string{attachmentsOf(blocker.Volume), "kubectl get nodes"}
	case why.OutOfReach:
		return []string{"kubectl describe pv", "kubectl get nodes --show-labels"}
	case why.VolumeLimit:
		return []string{"kubectl describe csinode", attachmentsOf("")}
	case why.NoClass, why.NoVolumeFits:
		return []string{"kubectl get sc,pv"}
	case why.UnavailableAPI:
		return []string{"kubectl get apiservice | grep False"}
	}
	return nil
}

// describe leaves an unknown namespace to the user's context, as the pasted command may have done.
func describe(ref trace.Ref) string {
	words := []string{"describe", kubectlKind(ref.Kind) + "/" + ref.Name}
	if ref.Name == "" {
		words[1] = kubectlKind(ref.Kind)
	}
	if ref.Namespace != "" {
		words = append(words, "-n", ref.Namespace)
	}
	return kubectl(words...)
}

func attachmentsOf(volume string) string {
	if volume == "" {
		return "kubectl get volumeattachment"
	}
	return "kubectl get volumeattachment | grep -F -e " + shell.Quote(volume)
}

func podsOn(node string) string {
	if node == "" {
		return "kubectl get pods -A -o wide | grep -i -e csi -e provisioner  # the driver's pods"
	}
	return kubectl("get", "pods", "-A", "--field-selector", "spec.nodeName="+node)
}

// sidecarLog has placeholders, because nothing ties a driver's name to its pods.
func sidecarLog(container, driver string) string {
	return "kubectl logs -n DRIVER_NAMESPACE DRIVER_POD --all-containers --tail=200  # the pod with the " + container + " of " +
		why.Printable(cmp.Or(driver, "the driver"))
}

func logsOf(blocker why.Blocker) []string {
	switch blocker.Role {
	case "":
		return nil
	case names.Kubelet:
		if strings.Contains(blocker.Message, "rpc error") {
			return []string{podsOn(blocker.Node), sidecarLog("node plugin", blocker.Driver)}
		}
		return []string{"journalctl -u kubelet --since=-1h  # on " + why.Printable(cmp.Or(blocker.Node, "the pod's node"))}
	case names.Provisioner, names.Attacher, names.Resizer, names.Snapshotter:
		return []string{podsOn(""), sidecarLog(string(blocker.Role), blocker.Driver)}
	case names.SnapshotController:
		return []string{"kubectl get pods -A | grep snapshot-controller"}
	case names.Scheduler:
		return []string{"kubectl logs -n kube-system -l component=kube-scheduler --tail=200"}
	}
	return []string{"kubectl logs -n kube-system -l component=kube-controller-manager --tail=200"}
}

// unique keeps the first item of each key.
func unique[T any](items []T, key func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen[key(item)]
		seen[key(item)] = true
		return repeated
	})
}
