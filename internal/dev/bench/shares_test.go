package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCharge(t *testing.T) {
	const sidecar = "github.com/kubernetes-csi/external-attacher/v4/pkg/controller.sync"
	for _, c := range []struct {
		stack        []string
		code, caller string
	}{
		{[]string{"runtime.gcDrain", "runtime.gcBgMarkWorker"}, goRuntime, goRuntime},
		{[]string{"runtime.mallocgc", "encoding/json.Marshal", module + "sim.(*World).take", sidecar}, "engine", "engine"},
		{[]string{"slices.Clone[go.shape.[]k8s.io/api/core/v1.Pod]", sidecar, module + "sim.(*Process).Go"}, "sidecars", "sidecars"},
		{[]string{"k8s.io/api/core/v1.(*Pod).DeepCopy", module + "sim/apiserver.(*Server).Do", module + "sim.Run"},
			libraries, "API server"},
		{[]string{"k8s.io/client-go/tools/record.loop"}, libraries, libraries},
	} {
		code, caller := charge(c.stack)
		assert.Equal(t, []string{c.code, c.caller}, []string{code, caller}, c.stack)
	}
}
