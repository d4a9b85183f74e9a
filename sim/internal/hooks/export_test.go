package hooks

import (
	"crypto/rand"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
)

// ChangedGlobals lists the globals that do not have upstream's value. It is for run_test.go, which imports package sim
// and so cannot be in this package.
func ChangedGlobals() (changed []string) {
	ours := func(function any) bool {
		return strings.Contains(runtime.FuncForPC(reflect.ValueOf(function).Pointer()).Name(), "csisim")
	}
	_, gatesWrapped := feature.DefaultFeatureGate.(gatesByProcess)
	for name, isChanged := range map[string]bool{
		"klog's logger":      strings.HasPrefix(reflect.TypeOf(klog.Background().GetSink()).String(), "sim."),
		"klog's exit":        ours(klog.OsExit),
		"panic handlers":     ours(utilruntime.PanicHandlers[0]),
		"error handlers":     ours(utilruntime.ErrorHandlers[0]),
		"jitter":             ours(jitterRand),
		"client-go's scheme": scheme.Scheme.IsGroupRegistered(snapshotv1.GroupName),
		"UUIDs":              uuidRand != rand.Reader,
		"feature gates":      gatesWrapped,
		"time zone":          time.Local == localUTC,
		"metrics address":    metricsAddress == "0",
	} {
		if isChanged {
			changed = append(changed, name)
		}
	}
	slices.Sort(changed)
	return changed
}

const TestedControllerRuntime = testedControllerRuntime

// SetControllerErr makes it look as if the check of controller-runtime had failed.
func SetControllerErr(err error) { controllerErr = err }

var CheckControllerDependencies = checkControllerDependencies
