package assertions_test

import (
	"fmt"

	"github.com/csisim/csisim/assertions"
	"github.com/csisim/csisim/scenarios"
)

func Example() {
	scenarios.Play(func(c *scenarios.Cluster) {
		c.ApplyFile("../scenarios/testdata/claim.yaml")
		c.Settle()
		fmt.Println(assertions.ClaimBound(c, "data"))
		fmt.Println(assertions.Called(c, "CreateVolume", 1))
		fmt.Println(assertions.Gone(c, "pv"))
	})
	// Output:
	// true
	// true
	// false
}
