package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// operatorPackage has a benchmark that builds with every release.
const operatorPackage = "internal/dev/bench/operator"

// rounds is how often each side runs each command. The sides take turns, so that both get the same noise.
const rounds = 3

// build is the programs of one commit.
type build struct{ csisim, operator string }

// comparison is a command that every release has. It gets a folder of its own for what it saves.
type comparison struct {
	title   string
	command func(b build, out string) []string
}

func comparisons(folder string) ([]comparison, error) {
	all := []comparison{
		{"explore " + scenario + " --runs 600 --jobs 1", func(b build, out string) []string {
			return []string{b.csisim, "explore", scenario, "--runs", "600", "--jobs", "1", "--out", out}
		}},
		{"suite --runs 200", func(b build, out string) []string { return []string{b.csisim, "suite", "--runs", "200", "--out", out} }},
		{"100 runs of an operator with a CRD of 400 KB", func(b build, _ string) []string {
			return []string{b.operator, "-test.bench=Search", "-test.benchtime=1x"}
		}},
	}
	for _, claims := range []int{2500, 5000} {
		file := filepath.Join(folder, fmt.Sprintf("claims-%d.yaml", claims))
		if err := os.WriteFile(file, []byte(claimManifests(claims)), 0o600); err != nil {
			return nil, err
		}
		all = append(all, comparison{fmt.Sprintf("run, with %d claims", claims), func(b build, _ string) []string { return []string{b.csisim, "run", file} }})
	}
	return all, nil
}

func claimManifests(count int) string {
	var text strings.Builder
	text.WriteString("apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: standard}\nprovisioner: mock.csi.io\n")
	for i := range count {
		fmt.Fprintf(&text, "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data-%d}\n"+
			"spec: {storageClassName: standard, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n", i)
	}
	return text.String()
}

// compareWithCommit prints the CPU time and the peak memory of some commands, for an earlier commit and for the working tree.
func compareWithCommit(ctx context.Context) error {
	folder, err := os.MkdirTemp("", "csisim-bench")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }() // It is only a temporary folder.
	sides, err := buildBoth(ctx, folder)
	if err != nil {
		return err
	}
	all, err := comparisons(folder)
	if err != nil {
		return err
	}
	for _, each := range all {
		var usages [2][]usage
		for turn := range 2 * rounds {
			out, err := os.MkdirTemp(folder, "out")
			if err != nil {
				return err
			}
			used, err := measureCommand(ctx, each.command(sides[turn%2], out))
			if err != nil {
				return err
			}
			usages[turn%2] = append(usages[turn%2], used)
		}
		before, now := medianUsage(usages[0]), medianUsage(usages[1])
		fmt.Printf("  %s\n    %-12s %s\n    %-12s %s\n    %.2f times as fast, in %.2f times the memory\n", each.title,
			*against, before, "working tree", now, before.cpuPerRun().Seconds()/now.cpuPerRun().Seconds(), float64(now.peak)/float64(before.peak))
	}
	return nil
}

// buildBoth leaves the repository and its worktrees as they are.
func buildBoth(ctx context.Context, folder string) (sides [2]build, err error) {
	tree, err := filepath.Abs(*program)
	if err != nil {
		return sides, err
	}
	source := filepath.Join(folder, "source")
	sides = [2]build{{filepath.Join(folder, "csisim"), filepath.Join(folder, "earlier.test")}, {tree, filepath.Join(folder, "tree.test")}}
	for _, words := range [][]string{
		{"git", "clone", "--quiet", "--shared", "--no-checkout", ".", source},
		{"git", "-C", source, "checkout", "--quiet", "--detach", *against, "--"},
		{"mkdir", "-p", filepath.Join(source, operatorPackage)},
		{"cp", "-R", operatorPackage + "/.", filepath.Join(source, operatorPackage)},
		{"go", "build", "-C", source, "-o", sides[0].csisim, "./cmd/csisim"},
		{"go", "test", "-C", source, "-c", "-o", sides[0].operator, "./" + operatorPackage},
		{"go", "test", "-c", "-o", sides[1].operator, "./" + operatorPackage},
	} {
		command := exec.CommandContext(ctx, words[0], words[1:]...)
		command.Stderr = os.Stderr
		if err := command.Run(); err != nil {
			return sides, fmt.Errorf("%s: %w", command, err)
		}
	}
	return sides, nil
}

// usage is what one command took. runs is 1 unless the command says otherwise.
type usage struct {
	cpu  time.Duration
	peak int64
	runs int
}

func (u usage) cpuPerRun() time.Duration { return u.cpu / time.Duration(u.runs) }

func (u usage) String() string {
	text := fmt.Sprintf("%5.1f s, %4d MiB", u.cpu.Seconds(), u.peak>>20)
	if u.runs > 1 {
		text += fmt.Sprintf(", %d runs", u.runs)
	}
	return text
}

func medianUsage(usages []usage) usage {
	var times, peaks []int64
	for _, u := range usages {
		times, peaks = append(times, int64(u.cpu)), append(peaks, u.peak)
	}
	median := func(values []int64) int64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	return usage{time.Duration(median(times)), median(peaks), usages[0].runs}
}

var runsInVerdict = regexp.MustCompile(`(?m)^PASS: (\d+) runs`)

func measureCommand(ctx context.Context, words []string) (usage, error) {
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	// With one core a search starts no workers, and the first release's suite has no flag for that.
	command.Env, command.Dir = append(os.Environ(), "GOMAXPROCS=1"), operatorPackage
	output, err := command.CombinedOutput()
	if err != nil {
		return usage{}, fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	state := command.ProcessState
	used := usage{cpu: state.UserTime() + state.SystemTime(), peak: peakOf(state), runs: 1}
	if match := runsInVerdict.FindSubmatch(output); match != nil {
		used.runs, err = strconv.Atoi(string(match[1]))
	}
	return used, err
}
