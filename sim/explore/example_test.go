package explore_test

import (
	"context"
	"fmt"

	"github.com/csisim/csisim/scenarios"
	"github.com/csisim/csisim/sim/explore"
)

func ExampleCampaign() {
	script, err := scenarios.Load("provisioning")
	if err != nil {
		panic(err)
	}
	report, err := explore.Campaign{Subject: script.Subject(scenarios.NoFaults()), Seed: 1, Runs: 5}.Run(context.Background())
	if err != nil {
		panic(err)
	}
	fmt.Println(report.Runs, report.Verdict() == explore.Passed)
	// Output: 5 true
}
