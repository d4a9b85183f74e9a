package remedy

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/shell"
	"github.com/csisim/csisim/sim/trace"
)

// step is one command of a remedy. Both of its forms are made by one function, so that what is tried is what is printed.
type step struct {
	command string
	// do is nil if the simulator has no counterpart.
	do func(*cluster.Cluster)
	// deletes is the object that it deletes, if any.
	deletes trace.Ref
}

// unknownNamespace is no valid name, so a command that still has it changes nothing.
const unknownNamespace = "NAMESPACE"

func kubectl(words ...string) string {
	command := "kubectl"
	for _, word := range words {
		command += " " + shell.Quote(word)
	}
	return command
}

// kubectlKinds has the kinds whose names in a trace kubectl does not know, or not with every version of the CRDs.
var kubectlKinds = map[string]string{
	names.VA: "volumeattachment", names.VAC: "volumeattributesclass",
	names.VS: "volumesnapshot", names.VSC: "volumesnapshotcontent", names.VSClass: "volumesnapshotclass",
}

func kubectlKind(kind string) string {
	// A kind comes from the user's text, and must not be read as a flag.
	return cmp.Or(kubectlKinds[kind], strings.TrimLeft(kind, "-"))
}

func isNamespaced(ref trace.Ref) bool {
	return ref.Namespace != "" || slices.Contains([]string{names.PVC, names.Pod, names.VS, names.Deployment}, ref.Kind)
}

// address gives the words that name an object to a command that changes it. KIND/NAME cannot be read as a flag.
func address(ref trace.Ref) []string {
	words := []string{kubectlKind(ref.Kind) + "/" + cmp.Or(ref.Name, "NAME")}
	if isNamespaced(ref) {
		words = append(words, "-n", cmp.Or(ref.Namespace, unknownNamespace))
	}
	return words
}

func on(verb string, ref trace.Ref, flags ...string) string {
	return kubectl(slices.Concat([]string{verb}, address(ref), flags)...)
}

// withoutEffect is a command that a trial can pass over: it only reads, or it acts on what is not simulated.
func withoutEffect(command string) step { return step{command: command, do: func(*cluster.Cluster) {}} }

// byHand is a command that cannot be tried.
func byHand(command string) step { return step{command: command} }

// ifPresent skips a write to an object that an earlier step has already let go.
func ifPresent(ref trace.Ref, write func(*cluster.Cluster)) func(*cluster.Cluster) {
	return func(c *cluster.Cluster) {
		if object, err := c.Object(ref.String()); object != nil || err != nil {
			write(c)
		}
	}
}

func remove(ref trace.Ref) step {
	return step{command: on("delete", ref, "--wait=false"), deletes: ref, do: ifPresent(ref, func(c *cluster.Cluster) { c.Delete(ref.String()) })}
}

func removeByForce(ref trace.Ref) step {
	return step{command: on("delete", ref, "--force", "--grace-period=0"), deletes: ref, do: ifPresent(ref, func(c *cluster.Cluster) {
		c.Delete(ref.String(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
	})}
}

func patch(ref trace.Ref, merge string) step {
	return step{command: on("patch", ref, "--type=merge", "-p", merge),
		do: ifPresent(ref, func(c *cluster.Cluster) { c.Patch(ref.String(), types.MergePatchType, merge) })}
}

func patchStatus(ref trace.Ref, merge string) step {
	return step{command: on("patch", ref, "--subresource=status", "--type=merge", "-p", merge),
		do: ifPresent(ref, func(c *cluster.Cluster) { c.Patch(ref.String(), types.MergePatchType, merge, "status") })}
}

func taintOutOfService(node string) step {
	taint := corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}
	// kubectl taint does not accept KIND/NAME, so it takes "--" to keep a name from being read as a flag.
	words := []string{"taint", "node", node, taint.ToString()}
	if strings.HasPrefix(node, "-") {
		words = slices.Insert(words, 2, "--")
	}
	return step{command: kubectl(words...), do: func(c *cluster.Cluster) { c.Taint(node, taint) }}
}
