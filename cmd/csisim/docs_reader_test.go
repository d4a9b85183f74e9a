//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// reader does what a page says, from top to bottom, in a folder that has the files which pages name.
type reader struct {
	t *testing.T
	// manifests are a class, a claim and a pod.
	manifests string
	// passed has the sentences' commands that need not run again.
	passed map[string]bool
	// kubectl is nil where a stand-in plays it.
	kubectl func(kubeconfig string, arguments []string, stdin string) (string, error)

	driver     *realDriver
	kubeconfig string
	stopServer func() error
}

var errUnknown = errors.New("the docs' test does not know how to run this; teach it in docs_reader_test.go")

func newReader(t *testing.T) *reader {
	testdata := func(name string) string { return checkoutFile(t, "scenarios/testdata/"+name) }
	claim := testdata("claim.yaml")
	class, pvc, _ := strings.Cut(claim, "---\n")
	r := &reader{t: t, manifests: claim + "---\n" + testdata("pod.yaml"), passed: map[string]bool{}, stopServer: func() error { return nil }}
	t.Chdir(t.TempDir())
	writeFiles(t, map[string]string{
		"claim.yaml": claim, "pod.yaml": testdata("pod.yaml"), "my-manifests.yaml": r.manifests, "pods/web.yaml": testdata("pod.yaml"),
		"class.yaml": strings.NewReplacer("mock.csi.io", "disks.example.com", "standard", "fast").Replace(class), "sc-standard.yaml": class, "pvc-data.yaml": pvc,
		"deploy/controller.yaml": testdata("deploy/controller.yaml"),
		"pasted.txt":             checkoutFile(t, "cmd/csisim/testdata/pasted/describe.txt"),
		"stuck.txtar":            "apply claim.yaml\nfail provisioner CreateVolume --code Internal --times 0\nsettle\n",
		"script.txtar":           "apply claim.yaml\nsettle\n",
		"pod.log":                testdata("provisioning.log"), "scenarios/testdata/detach.log": testdata("detach.log"), "scenarios/testdata/claim.yaml": claim,
		"csisim-findings/" + savedFinding + ".txtar": testdata("findings/attacher-stale-finalizer-patch.txtar"),
	})
	return r
}

func writeFiles(t *testing.T, files map[string]string) {
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o644))
	}
}

// dumpedNode makes a dump of the manifests beside it.
const dumpedNode = "{apiVersion: v1, kind: Node, metadata: {name: node-1, uid: a}, status: {conditions: [{type: Ready, status: 'True'}]}}\n"

const savedFinding = "foreign-finalizer-attacher-stale-finalizer-patch"

var (
	// In a sentence, only these are taken for commands. One that starts with kubectl names what kubectl does.
	inlineCommand = regexp.MustCompile(`^((bin/)?csisim|make|go) [a-z]|\| csisim `)
	shellBlock    = regexp.MustCompile(`^(\$ |((bin/)?csisim|make|go|kubectl|helm|export|printf) )`)
	// What is printed needs no label if it is a list of flags or a chain of causes.
	outputBlock = regexp.MustCompile(`^ +-|└ `)
	placeholder = strings.NewReplacer(" NAME", " provisioning", " FILE", " script.txtar", " LOG...", " pod.log", " LOG", " pod.log", " ...", " ADDR")
)

func (r *reader) follow(p page) error {
	var errs []error
	report := func(line int, text string, err error) {
		if first, _, _ := strings.Cut(strings.TrimSpace(text), "\n"); err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %s: %w", p.name, line, first, err))
		}
	}
	for _, s := range p.snippets {
		switch {
		case s.inline:
			if inlineCommand.MatchString(s.text) && !r.passed[s.text] {
				err := r.line(placeholder.Replace(s.text), "")
				// A sentence may name a command or a flag without its arguments.
				if err != nil && regexp.MustCompile(`status 2: (usage:|flag needs an argument)`).MatchString(err.Error()) {
					err = nil
				}
				r.passed[s.text] = err == nil
				report(s.line, s.text, err)
			}
		case s.above == "<!-- make test-install -->", s.language == "text", s.language == "" && outputBlock.MatchString(s.text) && !shellBlock.MatchString(s.text):
		case s.language == "go":
			report(s.line, s.text, checkGoBlock(s.text))
		case s.language == "yaml", s.language == "json":
			_, err := yaml.YAMLToJSON([]byte(s.text))
			report(s.line, s.text, err)
		case strings.HasPrefix(s.text, "$ "):
			report(s.line, s.text, r.transcript(s.text))
		case s.language == "sh", s.language == "" && shellBlock.MatchString(s.text):
			for i, line := range strings.Split(strings.ReplaceAll(s.text, "\\\n", ""), "\n") {
				report(s.line+i, line, r.line(line, ""))
			}
		case s.language == "", s.language == "txtar":
			report(s.line, s.text, r.script(s.text))
		default:
			report(s.line, s.text, errUnknown)
		}
	}
	return errors.Join(append(errs, r.stopServer())...)
}

// transcript runs the lines after "$ ", and types those after the prompt of play.
func (r *reader) transcript(text string) (err error) {
	for part := range strings.SplitSeq(text[len("$ "):], "\n$ ") {
		line, rest, _ := strings.Cut(part, "\n")
		var typed string
		for shown := range strings.Lines(rest) {
			if command, ok := strings.CutPrefix(shown, "csisim> "); ok {
				typed += command
			}
		}
		err = errors.Join(err, r.line(line, typed))
	}
	return err
}

var elidedFile = regexp.MustCompile(`(?m)^-- .* --\n\.\.\.\n`)

func (r *reader) script(text string) error {
	require.NoError(r.t, os.WriteFile("block.txtar", []byte(elidedFile.ReplaceAllString(text, "")), 0o644))
	want := exitPassed
	if strings.Contains(text, "driver --bug ") {
		want = exitFailed
	}
	_, err := r.csisim([]string{"run", "block.txtar"}, "", want)
	return err
}

var (
	shellWords   = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
	quoted       = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	statedStatus = regexp.MustCompile(`#.* exits with (\d)`)
)

// line is a small shell: words, quotes, globs, a comment, and | > && & between spaces.
func (r *reader) line(text, stdin string) error {
	want := exitPassed
	if stated := statedStatus.FindStringSubmatch(text); stated != nil {
		want = int(stated[1][0] - '0')
	}
	tokens := shellWords.FindAllString(text, -1)
	if comment := slices.Index(tokens, "#"); comment >= 0 {
		tokens = tokens[:comment]
	}
	var words []string
	for tokens = append(tokens, "&&"); len(tokens) > 0; tokens = tokens[1:] {
		switch token, bare := tokens[0], quoted.ReplaceAllString(tokens[0], ""); {
		case token == "|" || token == ">" || token == "&&" || token == "&":
			output, err := r.command(words, stdin, want)
			words, stdin = nil, ""
			if err != nil {
				return err
			} else if token == "|" {
				stdin = output
			} else if token == ">" {
				tokens = tokens[1:]
				require.True(r.t, filepath.IsLocal(tokens[0]), "%s writes outside the test's folder", text)
				require.NoError(r.t, os.WriteFile(tokens[0], []byte(output), 0o644))
			}
		case strings.ContainsAny(bare, ";$<>|&()[]`"):
			return errUnknown
		case strings.Contains(bare, "*"):
			files, err := filepath.Glob(token)
			if len(files) == 0 {
				return errors.Join(fmt.Errorf("no file matches %s", token), err)
			}
			words = append(words, files...)
		default:
			words = append(words, quoted.ReplaceAllString(token, "$1$2"))
		}
	}
	return nil
}

func (r *reader) command(words []string, stdin string, want int) (stdout string, err error) {
	starts := func(start string) bool { return strings.HasPrefix(strings.Join(words, " ")+" ", start+" ") }
	switch {
	case len(words) == 0:
		return "", nil
	case starts("csisim"), starts("bin/csisim"):
		return r.csisim(words[1:], stdin, want)
	case starts("go run github.com/csisim/csisim/cmd/csisim"), starts("go run ./cmd/csisim"):
		return r.csisim(words[3:], stdin, want)
	case starts("echo"):
		return strings.Join(words[1:], " ") + "\n", nil
	case starts("printf") && len(words) == 2:
		return strings.ReplaceAll(words[1], `\n`, "\n"), nil
	case starts("export KUBECONFIG=" + filepath.Base(r.kubeconfig)):
		return "", nil

	// These are only checked.
	case starts("make"):
		return "", checkMake(checkoutFile(r.t, "Makefile"), words[1:])
	case starts("go test"):
		return "", checkGoTest(words[2:])
	case starts("go mod edit -replace") && len(words) == 5:
		if module, _, _ := strings.Cut(words[4], "="); !strings.Contains(checkoutFile(r.t, "go.mod"), "\t"+module+" ") {
			return "", fmt.Errorf("go.mod has no %s", module)
		}
		return "", nil
	case starts("go mod tidy"):
		return "", nil

	// Other people's programs have stand-ins.
	case starts("less"), starts("head"):
		return stdin, nil
	case starts("helm template"), starts("kustomize build"):
		return r.manifests, nil
	case starts("kubectl logs"):
		return checkoutFile(r.t, "scenarios/testdata/provisioning.log"), nil
	case starts("kubectl get") && r.kubectl == nil:
		return r.manifests + "---\n" + dumpedNode, nil
	case starts("kubectl describe") && r.kubectl == nil:
		return checkoutFile(r.t, "cmd/csisim/testdata/pasted/describe.txt"), nil
	case starts("kubectl") && r.kubectl == nil:
		return r.manifests, nil
	case starts("kubectl"):
		if r.kubeconfig == "" {
			served := "my-manifests.yaml"
			// A description is for "csisim why", which needs something that is stuck.
			if starts("kubectl describe") {
				served = "stuck.txtar"
			}
			if _, err := r.csisim([]string{"serve", "--kubeconfig", "cluster.yaml", served}, "", exitPassed); err != nil {
				return "", err
			}
		}
		return r.kubectl(r.kubeconfig, words[1:], stdin)
	}
	return "", errUnknown
}

// csisim runs the command in this process, with searches cut short. Whatever driver a page names, the test's own is used.
func (r *reader) csisim(arguments []string, stdin string, want int) (string, error) {
	// Worlds run one at a time, so a server lasts until the next command.
	if err := r.stopServer(); err != nil || len(arguments) == 0 {
		return "", err
	}
	// A server is ready once this file appears.
	var ready string
	var spelled []string
	for _, argument := range arguments {
		if name, value, ok := strings.Cut(argument, "="); ok && slices.Contains([]string{"--endpoint", "--kubeconfig", "--jobs", "--runs", "--out"}, name) {
			spelled = append(spelled, name, value)
		} else {
			spelled = append(spelled, argument)
		}
	}
	arguments = spelled
	for i := 1; i < len(arguments); i++ {
		switch flag := arguments[i-1]; {
		case flag == "--endpoint" && arguments[0] == "driver":
			ready = socketPath(r.t)
			arguments[i] = "unix://" + ready
		case flag == "--endpoint":
			if r.driver == nil {
				r.driver = startDriver(r.t, nil)
			}
			arguments[i] = r.driver.address
		case flag == "--exec":
			mock, isMock := strings.CutPrefix(arguments[i], "csisim driver")
			if !isMock {
				mock = ""
			}
			arguments[i] = selfCommand(r.t, "driver"+mock)
		case flag == "--kubeconfig":
			arguments[i] = filepath.Base(arguments[i])
			ready, r.kubeconfig = arguments[i], arguments[i]
		case flag == "--jobs":
			arguments[i] = "2"
		}
	}
	if arguments[0] == "suite" && slices.Contains(arguments, "--exec") {
		// Each workload starts processes.
		arguments = append(arguments, "--runs=2", "--out=", "--skip=abandoned,block,claim,clone,data,expand,inspect,late-binding,many-nodes,"+
			"modify,move,neighbours,restart,retain,slow-create,snapshot,two-volumes")
	}
	if search := arguments[0] == "explore" || arguments[0] == "suite"; search && slices.Contains(arguments, "--until-log") {
		want = exitFailed
	} else if search && want == exitPassed {
		// Saving a finding would take many more runs, to shrink it.
		arguments = slices.Insert(arguments, 1, "--runs=2", "--out=")
		for i := 4; i < len(arguments); i++ {
			if value, ok := map[string]string{"--runs": "2", "--out": ""}[arguments[i-1]]; ok {
				arguments[i] = value
			}
		}
		// Two runs complete no depth.
		if slices.Contains(arguments, "--exhaust") {
			want = exitUndecided
		}
	}

	ctx, stop := context.WithTimeout(r.t.Context(), 2*time.Minute)
	var stdout, stderr strings.Builder
	ended := make(chan error, 1)
	go func() {
		defer close(ended)
		defer stop()
		if status := executeContext(ctx, arguments, strings.NewReader(stdin), &stdout, &stderr); status != want {
			ended <- fmt.Errorf("exit status %d: %s", status, &stderr)
		}
	}()
	for {
		select {
		case err := <-ended:
			r.kubeconfig = ""
			return stdout.String(), err
		case <-time.After(10 * time.Millisecond):
			if _, err := os.Stat(ready); err == nil {
				r.stopServer = func() error {
					stop()
					r.kubeconfig = ""
					return <-ended
				}
				return "", nil
			}
		}
	}
}
