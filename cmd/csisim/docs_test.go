//go:build unix

package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDocsCommandsRun(t *testing.T) {
	passed := map[string]bool{}
	for _, p := range append(manual(t), helpExamples()...) {
		t.Run(p.name, func(t *testing.T) {
			r := newReader(t)
			r.passed = passed
			assert.NoError(t, r.follow(p))
		})
	}
}

func TestDocsThatAreWrongFail(t *testing.T) {
	for text, says := range map[string]string{
		"```sh\ncsisim run detatch\n```":             "page:2: csisim run detatch: exit status 2",
		"```sh\ncsisim run\n```":                     "usage",
		"```sh\nfrobnicate\n```":                     "does not know",
		"```sh\ncsisim list; ls\n```":                "does not know",
		"```\nsetle\n```":                            "unknown command",
		"```\nexpect exists pvc/data\n```":           "exit status 1",
		"```rust\nfn main() {}\n```":                 "does not know",
		"```go\nnobody.Compiles(\"th\" + `is`)\n```": "no Go file",
		"Try\n`csisim run --sede`.":                  "page:2: csisim run --sede: exit status 2",
		"`make nothing`":                             "no target",
		"`make dist PLATFORM=x`":                     "no variable",
		"`go test ./sim -run NoSuchTest`":            "no Test",
		"`go test ./sim -run '^$' -bench NoSuchOne`": "no Benchmark",
		"`go test ./sim -no-such-flag`":              "no flag",
		"`go test ./nowhere`":                        "no Go files",
	} {
		assert.ErrorContains(t, newReader(t).follow(parsePage("page", text)), says, text)
	}
}

var makeTarget = regexp.MustCompile(`(?m)^([a-z-]+):`)

func TestDocsListEveryMakeTarget(t *testing.T) {
	targets := makeTarget.FindAllStringSubmatch(checkoutFile(t, "Makefile"), -1)
	require.NotEmpty(t, targets)
	text := checkoutFile(t, "docs/development.md")
	for _, target := range targets {
		assert.True(t, strings.Contains(text, "| `make "+target[1]+"` |"), "docs/development.md has no row for make %s", target[1])
	}
}

func TestDocsGiveTheVersionsOfGoMod(t *testing.T) {
	text, oldest, newest := checkoutFile(t, "docs/install.md"), checkoutFile(t, "go.mod"), checkoutFile(t, "go.latest.mod")
	for name, module := range map[string]string{
		"Go":                                   "go",
		"client-go":                            "k8s.io/client-go",
		"CSI spec":                             "github.com/container-storage-interface/spec",
		"controller-runtime":                   "sigs.k8s.io/controller-runtime",
		"external-provisioner":                 "github.com/kubernetes-csi/external-provisioner",
		"sig-storage-lib-external-provisioner": "sigs.k8s.io/sig-storage-lib-external-provisioner",
		"external-attacher":                    "github.com/kubernetes-csi/external-attacher",
		"external-resizer":                     "github.com/kubernetes-csi/external-resizer",
		"external-snapshotter":                 "github.com/kubernetes-csi/external-snapshotter",
	} {
		requirement := regexp.MustCompile(`(?m)^\t?` + regexp.QuoteMeta(module) + `(?:/v\d+)? (\S+)`)
		row := "| " + name + " |"
		for _, file := range []string{oldest, newest} {
			found := requirement.FindStringSubmatch(file)
			require.NotNil(t, found, module)
			row += " " + found[1] + " |"
		}
		assert.True(t, strings.Contains(text, row), "docs/install.md has no row %s", row)
	}
}
