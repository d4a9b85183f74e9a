// Package operator_test measures a search of the example operator with a large CRD. The benchmark command also copies
// this file into earlier commits, so it uses only what the first release documents.
package operator_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/examples/operator"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim"
)

const (
	example = "../../../../examples/operator/testdata/"
	// crdSize is that of a CRD whose spec embeds a pod template.
	crdSize = 400_000
)

func BenchmarkSearch(b *testing.B) {
	install := filepath.Join(b.TempDir(), "install.yaml")
	require.NoError(b, os.WriteFile(install, []byte(largeInstallation(b)), 0o600))
	for b.Loop() {
		scenarios.Explore(b, func(c *scenarios.Cluster) {
			c.ApplyFile(install)
			c.Controller("operator", runOperator)
			c.ApplyFile(example + "orders.yaml")
			c.Wait(time.Minute, func() { assertions.Phase(c, "database/orders", "Ready") })
			c.Delete("database/orders")
		}, scenarios.Runs(100))
	}
}

func runOperator(ctx context.Context, config *rest.Config) error {
	manager, err := ctrl.NewManager(config, ctrl.Options{Scheme: operator.Scheme, Cache: cache.Options{NewInformer: sim.NewInformer}})
	if err != nil {
		return err
	}
	if err := (operator.Reconciler{}).SetupWithManager(manager); err != nil {
		return err
	}
	return manager.Start(ctx)
}

// largeInstallation pads the example's CRD with nested fields. As in generated CRDs, most of the text is descriptions.
func largeInstallation(b *testing.B) string {
	const margin, anchor = "                ", "image: {type: string, default: postgres}\n"
	small, err := os.ReadFile(example + "install.yaml")
	require.NoError(b, err)
	require.Contains(b, string(small), anchor)
	description := strings.Repeat("This sentence says what the field is for. ", 5)
	var fields strings.Builder
	for group := 0; fields.Len() < crdSize; group++ {
		fmt.Fprintf(&fields, "%[1]sgroup%[2]d:\n%[1]s  type: object\n%[1]s  properties:\n", margin, group)
		for field := range 8 {
			fmt.Fprintf(&fields, "%[1]s    field%[2]d:\n%[1]s      type: string\n%[1]s      description: %[3]s\n", margin, field, description)
		}
	}
	return strings.Replace(string(small), anchor, anchor+fields.String(), 1)
}
