package remedy

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

func TestACommandThatWritesNeverGuessesItsObject(t *testing.T) {
	assert.Equal(t, "kubectl delete pod/--all -n NAMESPACE --wait=false", remove(trace.Ref{Kind: names.Pod, Name: "--all"}).command)
	assert.Equal(t, "kubectl delete pv/NAME --wait=false", remove(volumeRef("")).command)
	assert.Equal(t, "kubectl taint node -- --all node.kubernetes.io/out-of-service=nodeshutdown:NoExecute", taintOutOfService("--all").command)
}
