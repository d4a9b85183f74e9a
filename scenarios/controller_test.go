package scenarios_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/trace"
)

// onClaims is a controller on client-go's own informers. It answers each version of a claim with a patch, or none.
func onClaims(patchFor func(*corev1.PersistentVolumeClaim) string) func(context.Context, *rest.Config) error {
	return func(ctx context.Context, config *rest.Config) error {
		client := kubernetes.NewForConfigOrDie(config)
		handle := func(object any) {
			claim := object.(*corev1.PersistentVolumeClaim)
			if patch := patchFor(claim); patch != "" {
				claims := client.CoreV1().PersistentVolumeClaims(claim.Namespace)
				_, err := claims.Patch(ctx, claim.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
				klog.FromContext(ctx).V(4).Info("Patched", "claim", claim.Name, "err", err)
			}
		}
		factory := informers.NewSharedInformerFactory(client, time.Hour)
		_, err := factory.Core().V1().PersistentVolumeClaims().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: handle, UpdateFunc: func(_, object any) { handle(object) },
		})
		factory.Start(ctx.Done())
		klog.Info("Started")
		return err
	}
}

func backUp(claim *corev1.PersistentVolumeClaim) string {
	if claim.DeletionTimestamp != nil {
		return `{"metadata": {"$deleteFromPrimitiveList/finalizers": ["example.com/backup"]}}`
	}
	return `{"metadata": {"finalizers": ["example.com/backup"]}}`
}

func TestAControllerIsAProcess(t *testing.T) {
	result := scenarios.Run(t, func(c *scenarios.Cluster) {
		c.Controller("backup", onClaims(backUp))
		c.Nodes("only")
		c.Hold("backup patch pvc")
		c.ApplyFile("testdata/claim.yaml")
		c.Settle()
		c.Crash("backup")
		c.Release("")
		c.Settle()
		assertions.Never(c, "backup patch pvc")

		c.Start("backup")
		c.Settle()
		assertions.Finalizers(c, "pvc/data", "example.com/backup", "kubernetes.io/pvc-protection")
		assertions.Logged(c, "backup", "Started", "Patched")
		// The reflector backs off on a timer of its own.
		c.Fail("backup watch pvc", "Expired")
		c.Delete("pvc/data")
		c.Settle()
		assertions.Gone(c, "pvc/data")
	})
	assert.Empty(t, result.Leaked)
	for _, finding := range result.Findings {
		assert.NotEqual(t, "backup", finding.Blame, finding)
	}
}

func TestAControllerIsBlamedByName(t *testing.T) {
	for check, answer := range map[string]func(*corev1.PersistentVolumeClaim) string{
		"foreign-finalizer": func(claim *corev1.PersistentVolumeClaim) string {
			if claim.DeletionTimestamp == nil {
				return ""
			}
			return `{"metadata": {"finalizers": null}}`
		},
		"panic": func(*corev1.PersistentVolumeClaim) string { panic("oops") },
	} {
		t.Run(check, func(t *testing.T) {
			result := scenarios.Play(func(c *scenarios.Cluster) {
				c.Controller("backup", onClaims(answer))
				c.ApplyFile("testdata/claim.yaml")
				c.Settle()
				c.Hold("pvc-protection watch pvc")
				c.Delete("pvc/data")
				c.Settle()
			})
			var blamed []string
			for _, finding := range result.Findings {
				if finding.Check == check {
					blamed = append(blamed, finding.Blame)
				}
			}
			assert.Contains(t, blamed, "backup")
		})
	}
}

func TestAControllerMayDeleteClaims(t *testing.T) {
	scenarios.Run(t, func(c *scenarios.Cluster) {
		c.ApplyFile("testdata/claim.yaml")
		c.Settle()
		c.Controller("janitor", func(ctx context.Context, config *rest.Config) error {
			return kubernetes.NewForConfigOrDie(config).CoreV1().PersistentVolumeClaims("default").Delete(ctx, "data", metav1.DeleteOptions{})
		})
		c.Settle()
		assertions.Gone(c, "pv")
	})
}

func TestAControllerThatFailsIsStartedAgain(t *testing.T) {
	starts := 0
	result := scenarios.Run(t, func(c *scenarios.Cluster) {
		c.Controller("flaky", func(ctx context.Context, config *rest.Config) error {
			starts++
			if starts < 3 {
				return errors.New("not yet")
			}
			_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(ctx, metav1.ListOptions{})
			return err
		})
		c.Settle()
		assert.Equal(c, 3, starts)
	})
	var story bytes.Buffer
	require.NoError(t, result.Trace.WriteStory(&story, true))
	assert.Contains(t, story.String(), "not yet")
}

func TestBadControllers(t *testing.T) {
	idle := func(context.Context, *rest.Config) error { return nil }
	for name, want := range map[string]string{"binder": "is taken", "first": "is taken", "a@b": "bad controller name", "": "bad controller name"} {
		result := scenarios.Play(func(c *scenarios.Cluster) {
			c.Controller("first", idle)
			c.Controller(name, idle)
		})
		assert.ErrorContains(t, result.BadInput, want)
	}
}

const widgets = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets, shortNames: [wg]}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer, default: 3}}}}}}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: a}
spec: {}
`

func own(c *scenarios.Cluster, owner, dependent string) {
	object, err := c.Object(owner)
	require.NoError(c, err)
	apiVersion, kind, meta := "v1", "ConfigMap", object.(metav1.Object)
	if strings.HasPrefix(owner, "widget") {
		apiVersion, kind = "example.com/v1", "Widget"
	}
	c.Patch(dependent, types.MergePatchType, fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, blockOwnerDeletion: true}]}",
		apiVersion, kind, meta.GetName(), meta.GetUID()))
}

func TestCustomObjectsAreCollected(t *testing.T) {
	for name, remove := range map[string]func(*scenarios.Cluster){
		"background": func(c *scenarios.Cluster) { c.Delete("wg/a") },
		"foreground": func(c *scenarios.Cluster) {
			c.Delete("widgets/a", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)})
		},
		"with their owner":      func(c *scenarios.Cluster) { c.Delete("configmap/parent") },
		"with their definition": func(c *scenarios.Cluster) { c.Delete("crd/widgets.example.com") },
	} {
		for _, collectorFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(name, collectorFirst), func(t *testing.T) {
				scenarios.Run(t, func(c *scenarios.Cluster) {
					if collectorFirst {
						c.Start("workloads")
						c.Settle()
					}
					c.Apply(widgets)
					c.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: parent}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: child}}")
					own(c, "configmap/parent", "widget/a")
					own(c, "widget/a", "configmap/child")
					c.Settle()
					assertions.Exists(c, "configmap/child")
					remove(c)
					c.Settle()
					assertions.Gone(c, "configmap/child")
					if name != "with their definition" {
						assertions.Gone(c, "widget/a")
					}
				})
			})
		}
	}
}

func TestCustomObjectsInScriptsAndTraces(t *testing.T) {
	file := filepath.Join(t.TempDir(), "widgets.txtar")
	text := "apply w.yaml\nexpect field wg/a .spec.size 3\npatch widget/a --type merge -p '{\"spec\": {\"size\": 4}}'\n-- w.yaml --" + widgets
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	script, err := scenarios.Load(file)
	require.NoError(t, err)

	var written, story bytes.Buffer
	require.NoError(t, scenarios.Run(t, script.Scenario).Trace.WriteJSON(&written))
	read, err := trace.ReadJSON(&written)
	require.NoError(t, err)
	require.NoError(t, read.WriteStory(&story, false))
	assert.Regexp(t, `(?s)crd/widgets.example.com +defines Widget.*Established = True.*widget/a +spec.size = 3.*widget/a +spec.size = 4`, story.String())

	typo := scenarios.Play(func(c *scenarios.Cluster) { c.Apply(strings.Replace(widgets, "spec: {}", "spec: {sise: 1}", 1)) })
	assert.ErrorContains(t, typo.BadInput, `unknown field "spec.sise"`)
}

func TestAFinalizerThatItsControllerNeverRemoves(t *testing.T) {
	stuckWith := func(patchFor func(*corev1.PersistentVolumeClaim) string) (blames []string) {
		for _, finding := range scenarios.Run(t, func(c *scenarios.Cluster) {
			c.Controller("backup", onClaims(patchFor))
			c.ApplyFile("testdata/claim.yaml")
			c.Settle()
			c.Delete("pvc/data")
		}).Findings {
			if finding.Check == "stuck" {
				blames = append(blames, finding.Blame)
			}
		}
		return blames
	}
	assert.Empty(t, stuckWith(backUp))
	assert.Equal(t, []string{"backup"}, stuckWith(func(*corev1.PersistentVolumeClaim) string { return backUp(&corev1.PersistentVolumeClaim{}) }))
}
