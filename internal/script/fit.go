package script

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/fit"
	"github.com/csisim/csisim/internal/flagtext"
	"github.com/csisim/csisim/internal/manifest"
	"github.com/csisim/csisim/internal/mockflags"
)

// FitFlags override what is assumed for manifests. The command line and a script's "apply --fit" share them.
type FitFlags struct {
	Nodes, Zones int
	DefaultClass string
	Mocks        []string
}

// Define adds the flags to a set.
func (f *FitFlags) Define(flags *pflag.FlagSet) {
	flags.Var(&sizeFlag{&f.Nodes}, "nodes", "give manifests `N` nodes, in place of as many as they need")
	flags.Var(&sizeFlag{&f.Zones}, "zones", "spread the nodes for manifests over `N` zones")
	flags.StringVar(&f.DefaultClass, "default-class", "", "the `PROVISIONER` of the default StorageClass for manifests, or none")
	flags.StringArrayVar(&f.Mocks, "mock", nil, "change a driver's mock for manifests with `'NAME FLAG...'`, as in \"csisim driver\"")
}

// sizeFlag is a number of nodes or zones. Zero stands for a flag that was not given, and so cannot be written.
type sizeFlag struct{ value *int }

func (c *sizeFlag) String() string { return strconv.Itoa(*c.value) }
func (c *sizeFlag) Type() string   { return "int" }

func (c *sizeFlag) Set(text string) (err error) {
	*c.value, err = strconv.Atoi(text)
	if err != nil || *c.value < 1 || *c.value > fit.MaxNodes {
		return fmt.Errorf("it must be a number from 1 to %d", fit.MaxNodes)
	}
	return nil
}

// Words spells the flags that were given.
func (f FitFlags) Words() (words []string) {
	if f.Nodes > 0 {
		words = append(words, "--nodes", strconv.Itoa(f.Nodes))
	}
	if f.Zones > 0 {
		words = append(words, "--zones", strconv.Itoa(f.Zones))
	}
	if f.DefaultClass != "" {
		words = append(words, "--default-class", f.DefaultClass)
	}
	for _, mock := range f.Mocks {
		words = append(words, "--mock", mock)
	}
	return words
}

func (f FitFlags) options() (fit.Options, error) {
	options := fit.Options{Nodes: f.Nodes, Zones: f.Zones, DefaultClass: f.DefaultClass, Mocks: map[string][]func(*driver.MockConfig){}}
	if f.Nodes > 0 && f.Zones > f.Nodes {
		return options, fmt.Errorf("--zones %d: %d nodes cannot fill as many zones", f.Zones, f.Nodes)
	}
	if f.DefaultClass != "" && !fit.IsDefaultClass(f.DefaultClass) {
		return options, fmt.Errorf("--default-class %q: want a provisioner such as ebs.csi.aws.com, or none", f.DefaultClass)
	}
	for _, text := range f.Mocks {
		mock, err := parseMock(text)
		if err != nil {
			return options, fmt.Errorf("--mock %q: %w", text, err)
		}
		options.Mocks[mock.Config.Name] = append(options.Mocks[mock.Config.Name], mock.Changes...)
	}
	return options, nil
}

func parseMock(text string) (mockflags.Mock, error) {
	flags := pflag.NewFlagSet("mock", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	read := mockflags.Define(flags)
	switch err := flags.Parse(strings.Fields(text)); {
	case err != nil:
		return mockflags.Mock{}, fmt.Errorf("%w%s", err, flagtext.Suggestion(flags, err))
	case flags.NArg() != 1:
		return mockflags.Mock{}, errors.New("want one driver's name and its flags, as in 'nfs.example.com --no-attach'")
	case flags.Changed("bug"):
		return mockflags.Mock{}, errors.New("only a script's driver command can plant a bug")
	}
	return read(flags.Args())
}

// Refuse is the error for flags that were given with anything but bare manifests. It is nil if none was given.
func (f FitFlags) Refuse() error {
	if words := f.Words(); words != nil {
		return fmt.Errorf("%s is only for manifests that come without a script; a script can use \"apply --fit %[1]s\"", words[0])
	}
	return nil
}

// Override sets the flags for bare manifests. Any other input chooses its own cluster, and so is refused with them.
func (s *Script) Override(flags FitFlags) (err error) {
	if s.Bare == nil || manifest.IsDump(s.Bare) {
		return flags.Refuse()
	}
	s.Overrides = flags
	s.fit, err = flags.options()
	return err
}

// ApplyBare fits a cluster to the bare manifests, and applies them.
func (s *Script) ApplyBare(c *cluster.Cluster) { c.ApplyManifests(s.Bare, s.fit) }
