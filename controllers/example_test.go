package controllers_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/controllers"
	"github.com/csisim/csisim/sim"
)

// A world with nothing but the binder, which finds no volume for a claim.
func ExampleBinder() {
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("binder", controllers.Binder)
		w.Start("binder")
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}}
		claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		if _, err := w.Client().CoreV1().PersistentVolumeClaims("default").Create(context.Background(), claim, metav1.CreateOptions{}); err != nil {
			panic(err)
		}
		w.Settle()
	})
	for _, step := range result.Trace {
		for _, event := range step.Events {
			fmt.Println(event.Object, event.Reason)
			return
		}
	}
	// Output: pvc/data FailedBinding
}
