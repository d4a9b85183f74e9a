package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/google/pprof/profile"

	"github.com/csisim/csisim/internal/onecore"
)

const (
	module    = "github.com/csisim/csisim/"
	libraries = "client-go, apimachinery and other libraries"
	goRuntime = "Go's collector, scheduler and stack growth"
)

// owner is a row of the table. A function belongs to the first row that has a prefix of its name.
type owner struct {
	name     string
	prefixes []string
}

var ours = []owner{
	{"API server", []string{module + "sim/apiserver", module + "internal/builtin"}},
	{"engine", []string{module + "sim", module + "internal/tracedata"}},
	{"checks", []string{module + "assertions", module + "internal/audit"}},
	{"models, wiring and mock driver", []string{module + "controllers", module + "driver", module + "internal/hosting"}},
	{"script and search", []string{module, "main."}},
}

var theirs = []owner{
	{"sidecars", []string{"github.com/kubernetes-csi/", "sigs.k8s.io/sig-storage-lib-external-provisioner/"}},
	{"gRPC and protobuf", []string{"google.golang.org/", "golang.org/x/net/", "github.com/container-storage-interface/"}},
	{libraries, []string{""}},
	{goRuntime, nil},
}

// ownerOf is empty for the standard library, whose import paths have no dot in their first part.
func ownerOf(function string) string {
	name, _, _ := strings.Cut(function, "[")
	if host, _, nested := strings.Cut(name, "/"); !strings.HasPrefix(name, "main.") && (!nested || !strings.Contains(host, ".")) {
		return ""
	}
	rows := slices.Concat(ours, theirs)
	return rows[slices.IndexFunc(rows, func(o owner) bool {
		return slices.ContainsFunc(o.prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})].name
}

// charge returns the owner of a stack under each of the table's two rules. The innermost function comes first in the
// stack.
func charge(stack []string) (code, caller string) {
	code = goRuntime
	for _, function := range stack {
		owner := ownerOf(function)
		if code == goRuntime && owner != "" {
			code = owner
		}
		if owner != "" && owner != libraries {
			return code, owner
		}
	}
	return code, code
}

func printShares(ctx context.Context) error {
	defer onecore.Tune()()
	s, err := newSimulation()
	if err != nil {
		return err
	}
	var written bytes.Buffer
	if err := pprof.StartCPUProfile(&written); err != nil {
		return err
	}
	_, err = meanTime(ctx, *runs, s.searched)
	pprof.StopCPUProfile()
	if err != nil {
		return err
	}
	file := filepath.Join(*out, "cpu.pprof")
	if err := os.WriteFile(file, written.Bytes(), 0o644); err != nil {
		return err
	}
	samples, err := profile.Parse(&written)
	if err != nil {
		return err
	}
	var total float64
	byCode, byCaller := map[string]float64{}, map[string]float64{}
	for _, sample := range samples.Sample {
		var stack []string
		for _, location := range sample.Location {
			for _, line := range location.Line {
				stack = append(stack, line.Function.Name)
			}
		}
		code, caller := charge(stack)
		nanoseconds := float64(sample.Value[1])
		byCode[code], byCaller[caller], total = byCode[code]+nanoseconds, byCaller[caller]+nanoseconds, total+nanoseconds
	}
	if total == 0 {
		return fmt.Errorf("%d runs are too few for a profile", *runs)
	}

	fmt.Printf("%d runs without logs, at %.1f ms of CPU each. The profile is %s.\n", *runs, total/1e6/float64(*runs+1), file)
	fmt.Println("By code, a sample goes to its innermost function outside the standard library, so allocation counts for whoever allocates.")
	fmt.Println("By caller, libraries count for whoever calls them too. Samples with no such function are Go's.")
	fmt.Printf("  %-46s %8s %10s\n", "", "by code", "by caller")
	row := func(name string, code, caller float64) {
		fmt.Printf("  %-46s %7.1f%% %9.1f%%\n", name, 100*code/total, 100*caller/total)
	}
	var code, caller float64
	for _, o := range ours {
		code, caller = code+byCode[o.name], caller+byCaller[o.name]
	}
	row("csisim", code, caller)
	for _, o := range ours {
		row("  "+o.name, byCode[o.name], byCaller[o.name])
	}
	for _, o := range theirs {
		row(o.name, byCode[o.name], byCaller[o.name])
	}
	return nil
}
