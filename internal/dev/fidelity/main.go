// Command fidelity runs the same things on the simulator and on a real control plane, and prints the differences. It
// exits with 1 if there is a difference that is not listed as known, and with 2 if it could not compare. With --record,
// it rewrites the recordings that the tests compare with instead. Run it from the module's root, as "make fidelity"
// does.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/csisim/csisim/internal/dev/fidelity/apicases"
	"github.com/csisim/csisim/internal/dev/fidelity/compare"
	"github.com/csisim/csisim/internal/dev/fidelity/findings"
	"github.com/csisim/csisim/internal/dev/fidelity/kubelets"
	"github.com/csisim/csisim/internal/dev/fidelity/logs"
	"github.com/csisim/csisim/internal/dev/fidelity/manifests"
	"github.com/csisim/csisim/internal/dev/fidelity/plane"
	"github.com/csisim/csisim/internal/dev/fidelity/record"
	"github.com/csisim/csisim/internal/dev/fidelity/replay"
	"github.com/csisim/csisim/internal/dev/fidelity/requests"
	"github.com/csisim/csisim/internal/version"
)

var allParts = []string{"requests", "actions", "scenarios", "manifests", "findings", "kubelet", "logs"}

const defaultManifests = "scenarios/testdata/fit/*.yaml"

var (
	parts            = pflag.StringSlice("parts", allParts, "what to compare")
	seed             = pflag.Uint64("seed", 1, "the seed of the first random sequence; each further one takes the next number")
	requestSequences = pflag.Uint("request-sequences", 300, "how many sequences of API requests")
	requestCount     = pflag.Uint("requests", 30, "how many requests in each")
	actionSequences  = pflag.Uint("action-sequences", 40, "how many sequences of user actions, run side by side")
	actionCount      = pflag.Uint("actions", 12, "how many actions in each")
	kubeletSequences = pflag.Uint("kubelet-sequences", 300, "how many sequences on a kubelet")
	kubeletNodes     = pflag.Uint("kubelet-nodes", 15, "how many of them run side by side")
	scripts          = pflag.StringSlice("scenarios", nil, "bundled scenarios or script files (default all bundled)")
	manifestInputs   = pflag.StringSlice("manifests", nil, "files and folders of manifests, each run alone (default "+defaultManifests+")")
	manifestPlanes   = pflag.Uint("manifest-planes", 3, "how many control planes run them side by side")
	findingNames     = pflag.StringSlice("findings", nil, "the findings to reproduce (default all)")
	findingPlanes    = pflag.Uint("finding-planes", 4, "how many control planes reproduce them side by side")
	out              = pflag.String("out", "bin/fidelity", "the `folder` for logs and recorded differences")
	recordOnly       = pflag.String("record", "",
		"instead of comparing, record again the API cases, flows and kubelet sequences whose path matches `regexp`")
	kubeletRecordings = pflag.String("kubelet-recordings", "",
		"a `folder` that keeps what the real kubelet did; only the sequences that it lacks are played on one")
)

func main() {
	pflag.Lookup("record").NoOptDefVal = "." // A bare --record selects everything.
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// By default SIGPIPE would end this program and leave the servers running. It cannot serve as a signal to stop
	// either, because writing to the socket of a killed program raises it too.
	signal.Ignore(syscall.SIGPIPE)
	tallies, err := run(ctx)
	stop()
	for _, tally := range tallies {
		fmt.Println(tally)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "fidelity:", err)
		os.Exit(2)
	}
	if slices.ContainsFunc(tallies, func(t *compare.Tally) bool { return !t.Passed() }) {
		os.Exit(1)
	}
}

func run(ctx context.Context) (tallies []*compare.Tally, err error) {
	if pflag.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q; see --help", pflag.Arg(0))
	}
	if *kubeletNodes == 0 {
		return nil, errors.New("--kubelet-nodes must be at least 1")
	}
	if *findingPlanes == 0 {
		return nil, errors.New("--finding-planes must be at least 1")
	}
	if *manifestPlanes == 0 {
		return nil, errors.New("--manifest-planes must be at least 1")
	}
	if pflag.CommandLine.Changed("record") {
		only, err := regexp.Compile(*recordOnly)
		if err != nil {
			return nil, fmt.Errorf("--record: %w", err)
		}
		return nil, recordAgain(ctx, only)
	}
	for _, part := range *parts {
		if !slices.Contains(allParts, part) {
			return nil, fmt.Errorf("--parts: no part %q; there are %s", part, strings.Join(allParts, ", "))
		}
	}
	for _, name := range *findingNames {
		if !slices.Contains(findings.Names(), name) {
			return nil, fmt.Errorf("--findings: no finding %q; there are %s", name, strings.Join(findings.Names(), ", "))
		}
	}
	if err := os.MkdirAll(*out, 0o755); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(*parts, func(part string) bool { return part == "requests" || needsSidecars(part) }) {
		if tallies, err = compareOnPlane(ctx); err != nil {
			return tallies, err
		}
	}
	if slices.Contains(*parts, "kubelet") {
		fmt.Printf("\nKubelet: %d sequences, from seed %d\n", *kubeletSequences, *seed)
		tally, err := kubelets.Run(ctx, kubeletConfig())
		if err != nil {
			return tallies, err
		}
		tallies = append(tallies, tally)
	}
	if slices.Contains(*parts, "logs") {
		fmt.Printf("\nThe real sidecars' logs in %s, and how much of each csisim repro matches\n", *out)
		err = logs.Run(ctx, *out, os.Stdout)
	}
	return tallies, err
}

func kubeletConfig() kubelets.Config {
	return kubelets.Config{
		Seed: *seed, Sequences: int(*kubeletSequences), Nodes: int(*kubeletNodes), Logs: *out, Out: os.Stdout,
		Recordings: cmp.Or(*kubeletRecordings, filepath.Join(*out, "kubelet-recordings")), Reuse: *kubeletRecordings != "",
	}
}

func recordAgain(ctx context.Context, only *regexp.Regexp) error {
	sequences, kubeletErr := kubelets.Record(ctx, only, kubeletConfig())
	err := record.Run(ctx, record.Config{Only: only, Logs: *out, Out: os.Stdout})
	if sequences > 0 && errors.Is(err, record.ErrNoMatch) {
		err = nil
	}
	return errors.Join(kubeletErr, err)
}

func compareOnPlane(ctx context.Context) (tallies []*compare.Tally, err error) {
	start := time.Now()
	ctx, cancel := context.WithCancel(ctx)
	sidecars := sync.OnceValues(func() (plane.Sidecars, error) { return plane.BuildSidecars(ctx) })
	var building sync.WaitGroup
	defer building.Wait()
	defer cancel()
	if slices.ContainsFunc(*parts, needsSidecars) {
		fmt.Println("Building the sidecars in the background, which takes minutes the first time")
		building.Go(func() { _, _ = sidecars() }) // The result is kept for the parts that need it.
	}
	programs, err := plane.Find(ctx, os.Stdout)
	if err != nil {
		return nil, err
	}
	versions := programs.Versions
	for _, part := range version.All() {
		versions += ", " + part.Name + " " + part.Version
	}
	fmt.Printf("%s\nLogs, with the sidecars' at -v=5, go to %s\n", versions, *out)

	real, err := plane.Start(ctx, programs, *out, plane.MutableAttachLimits)
	if err != nil {
		return nil, err
	}
	defer func() {
		// If a program died or a signal came, report that, and not the failed request that followed.
		if cause := context.Cause(real.Context()); cause != nil {
			err = cause
		}
		err = errors.Join(err, real.Stop())
		fmt.Printf("\nSeed %d, %v\n", *seed, time.Since(start).Round(time.Second))
	}()
	return compareParts(real, sidecars)
}

func needsSidecars(part string) bool {
	return part != "requests" && part != "kubelet" && part != "logs"
}

func compareParts(real *plane.Plane, sidecars func() (plane.Sidecars, error)) (tallies []*compare.Tally, err error) {
	if slices.Contains(*parts, "requests") {
		fmt.Printf("\nAPI requests: %d sequences of up to %d\n", *requestSequences, *requestCount)
		client, err := rest.HTTPClientFor(real.Config)
		if err != nil {
			return nil, err
		}
		tally, err := requests.Run(real.Context(), apicases.Server{Client: client, URL: real.Config.Host}, requests.Config{
			Seed: *seed, Sequences: int(*requestSequences), Length: int(*requestCount), Out: os.Stdout, Folder: *out,
		})
		if err != nil {
			return nil, err
		}
		tallies = append(tallies, tally)
	}
	config := replay.Config{Plane: real, Out: os.Stdout}
	if slices.ContainsFunc(*parts, needsSidecars) {
		if config.Sidecars, err = sidecars(); err != nil {
			return tallies, err
		}
		fmt.Println("Building the kubelet, which takes minutes the first time")
		if config.Kubelet, err = plane.BuildKubelet(real.Context()); err != nil {
			return tallies, err
		}
	}
	if slices.Contains(*parts, "actions") {
		fmt.Printf("\nUser actions: %d sequences of %d\n", *actionSequences, *actionCount)
		tally, err := replay.Actions(config, *seed, int(*actionSequences), int(*actionCount))
		if err != nil {
			return tallies, err
		}
		tallies = append(tallies, tally)
	}
	if slices.Contains(*parts, "scenarios") {
		fmt.Println("\nScenarios")
		tally, err := replay.Scripts(config, *scripts)
		if err != nil {
			return tallies, err
		}
		tallies = append(tallies, tally)
	}
	if slices.Contains(*parts, "manifests") {
		fmt.Println("\nManifests, and how each ends on the real control plane")
		inputs := *manifestInputs
		if len(inputs) == 0 {
			inputs, _ = filepath.Glob(defaultManifests) // The pattern is valid.
		}
		tally, err := manifests.Run(real, manifests.Config{
			Inputs: inputs, Planes: int(*manifestPlanes), Sidecars: config.Sidecars, Kubelet: config.Kubelet, Out: os.Stdout,
		})
		tallies = append(tallies, tally)
		if err != nil {
			return tallies, err
		}
	}
	if slices.Contains(*parts, "findings") {
		fmt.Println("\nKnown findings, reproduced on the real control plane")
		tally, err := findings.Run(real, findings.Config{
			Sidecars: config.Sidecars, Kubelet: config.Kubelet, Only: *findingNames, Planes: int(*findingPlanes), Out: os.Stdout,
		})
		if err != nil {
			return tallies, err
		}
		tallies = append(tallies, tally)
	}
	return tallies, nil
}
