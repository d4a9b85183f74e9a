package sim_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim"
)

// A world with one process. Its request and the reply are two steps.
func ExampleRun() {
	result := sim.Run(sim.Config{}, func(w *sim.World) {
		w.Add("writer", func(p *sim.Process) {
			note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "note"}}
			if _, err := p.Client().CoreV1().ConfigMaps("default").Create(p.Context(), note, metav1.CreateOptions{}); err != nil {
				p.Exit(err.Error())
			}
		})
		w.Start("writer")
		w.Settle()
	})
	for _, step := range result.Trace {
		fmt.Println(step.Time, step.Kind, step.Process)
	}
	// Output:
	// 0s start writer
	// 1ms api-request writer
	// 2ms api-reply writer
}
