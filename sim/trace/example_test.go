package trace_test

import (
	"fmt"
	"strings"

	"github.com/csisim/csisim/sim/trace"
)

// A trace that "csisim run --trace" has saved is plain data.
func ExampleReadJSON() {
	steps, err := trace.ReadJSON(strings.NewReader(`{"format":1,"n":1,"timeNanos":0,"kind":"start","process":"attacher","verb":"start"}
{"n":2,"timeNanos":1000000,"kind":"api-request","process":"attacher","verb":"list","object":{"kind":"va"}}
`))
	if err != nil {
		panic(err)
	}
	for _, step := range steps {
		fmt.Println(step.N, step.Kind, step.Process, step.Verb)
	}
	// Output:
	// 1 start attacher start
	// 2 api-request attacher list
}
