package state

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/sim/trace"
)

func TestEveryMethodThatMutatesIsAudited(t *testing.T) {
	for _, name := range names.CSIMethods {
		t.Run(name, func(t *testing.T) {
			request, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("csi.v1." + name + "Request"))
			require.NoError(t, err)
			step := trace.Step{N: 1, Kind: trace.CSIRequest, Peer: "driver", Verb: name, Request: request.New().Interface()}

			var call *Call
			Replay(trace.Trace{step}, Hooks{Request: func(c *Call) { call = c }})

			method := names.MethodNamed(name)
			if !method.Mutates() {
				assert.Nil(t, call)
				return
			}
			require.NotNil(t, call, "no check sees this method: give it a case in recordRequest")
			assert.Equal(t, method.Action == names.Removes, call.Undo())
			assert.Equal(t, method.Action == names.Modifies, call.Operation()&AnyChange != 0)
			assert.Equal(t, method.Subject, call.CSIName().Noun())
		})
	}
}
