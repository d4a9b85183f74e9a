package sim_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim"
)

func TestStepsShortenOnlyInABigWorld(t *testing.T) {
	var took []time.Duration
	run(t, func(w *sim.World) {
		objects := w.Client().CoreV1().ConfigMaps("default")
		for i := range 401 {
			before := w.Now()
			_, err := objects.Create(context.Background(), configMap(fmt.Sprint(i)), metav1.CreateOptions{})
			assert.NoError(t, err)
			took = append(took, w.Now()-before)
		}
	})
	assert.Equal(t, time.Millisecond, took[200])
	assert.Equal(t, time.Millisecond/2, took[400])
}

func TestObjectsThatComeAndGoMakeNoBigWorld(t *testing.T) {
	run(t, func(w *sim.World) {
		objects := w.Client().CoreV1().ConfigMaps("default")
		for range 300 {
			_, err := objects.Create(context.Background(), configMap("a"), metav1.CreateOptions{})
			assert.NoError(t, err)
			assert.NoError(t, objects.Delete(context.Background(), "a", metav1.DeleteOptions{}))
		}
		assert.Equal(t, 600*time.Millisecond, w.Now())
	})
}
