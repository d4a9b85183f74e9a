package apiserver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/csisim/csisim/sim/apiserver"
)

func TestEachDryRunGetsItsOwnUID(t *testing.T) {
	server := apiserver.New()
	request := apiserver.Request{
		Verb: apiserver.Create, Resource: corev1.SchemeGroupVersion.WithResource("nodes"), DryRun: true,
		Object: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node-1"}},
	}
	first, second := server.Do(request), server.Do(request)
	require.NoError(t, first.Err)
	require.NoError(t, second.Err)
	assert.NotEqual(t, first.Object.(*corev1.Node).UID, second.Object.(*corev1.Node).UID)
}
