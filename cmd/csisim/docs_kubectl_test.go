//go:build unix && kubectl

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKubectlLinesOfTheDocsRun(t *testing.T) {
	ran := 0
	for _, p := range append(manual(t), helpExamples()...) {
		if !slices.ContainsFunc(p.snippets, func(s snippet) bool { return !s.inline && strings.Contains(s.text, "kubectl ") }) {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			r := newReader(t)
			r.kubectl = func(kubeconfig string, arguments []string, stdin string) (string, error) {
				// kubectl must talk to no server but the test's.
				require.NotRegexp(t, `(^| )(-s|--server)\b`, strings.Join(arguments, " "))
				require.FileExists(t, kubeconfig)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				var stderr strings.Builder
				command := exec.CommandContext(ctx, "kubectl", append(arguments, "--kubeconfig", kubeconfig, "--cache-dir", "cache")...)
				command.Env, command.Stdin, command.Stderr = append(os.Environ(), "KUBECONFIG="), strings.NewReader(stdin), &stderr
				output, err := command.Output()
				ran++
				if err != nil {
					return "", fmt.Errorf("%w: %s", err, &stderr)
				}
				return string(output), nil
			}
			assert.NoError(t, r.follow(p))
		})
	}
	assert.NotZero(t, ran)
}
