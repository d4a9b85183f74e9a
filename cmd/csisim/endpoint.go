package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/csisim/csisim/internal/cluster"
	"github.com/csisim/csisim/internal/endpoint"
)

// endpointFlags put a driver on a socket in the place of the mock.
type endpointFlags struct {
	config   endpoint.Config
	topology []string
	set      *pflag.FlagSet
}

func (f *endpointFlags) define(set *pflag.FlagSet) {
	c := &f.config
	f.set = pflag.NewFlagSet("endpoint", pflag.ContinueOnError)
	f.set.StringVar(&c.Address, "endpoint", "", "use the CSI driver at `unix:///PATH`, in place of the mock; this creates real volumes")
	f.set.StringArrayVar(&c.Manifests, "class", nil, "start each run with your StorageClass, its Secrets or your CSIDriver, from `FILE`")
	f.set.BoolVar(&c.ControllerOnly, "controller-only", false, "test only the Controller service; a fake answers Node calls and mounts nothing")
	f.set.StringArrayVar(&c.NodeIDs, "node-id", nil, "with --controller-only: a node's `ID` in the driver; give it once for each node")
	f.set.StringArrayVar(&f.topology, "topology", nil, "with --controller-only: the topology `KEY=VALUE,...`, once for all nodes or once for each --node-id")
	f.set.StringArrayVar(&c.AllowVolumes, "allow-volume", nil, "let runs use and change the existing volume or snapshot `ID`")
	f.set.DurationVar(&c.CallTimeout, "call-timeout", 2*time.Minute, "give up on a call, or an operation in progress, after `D` of real time")
	f.set.VisitAll(func(flag *pflag.Flag) { flag.Annotations = map[string][]string{endpointAnnotation: nil} })
	set.AddFlagSet(f.set)
}

func (f *endpointFlags) given() bool { return f.set.Changed("endpoint") }

func (f *endpointFlags) check() (err error) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !f.given() {
			err = fmt.Errorf("--%s needs --endpoint", flag.Name)
		}
	})
	if err == nil && f.config.CallTimeout <= 0 {
		err = fmt.Errorf("--call-timeout %s: it must be more than 0", f.config.CallTimeout)
	}
	f.config.Topology = nil
	for _, text := range f.topology {
		segments := map[string]string{}
		for pair := range strings.SplitSeq(text, ",") {
			key, value, ok := strings.Cut(pair, "=")
			segments[key] = value
			if !ok {
				return fmt.Errorf("--topology %q: write it as KEY=VALUE, with commas between several", text)
			}
		}
		f.config.Topology = append(f.config.Topology, segments)
	}
	return err
}

// connect gives the configuration of every run, which is empty without --endpoint. From then on a signal
// ends the run and the command's context. Finish is for the end: its error lists what is left in the driver.
func (f *endpointFlags) connect(command *cobra.Command) (runs cluster.Config, finish func() error, err error) {
	if err := f.check(); err != nil || !f.given() {
		return runs, func() error { return nil }, err
	}
	config := f.config
	config.Log = command.ErrOrStderr()
	ctx, interrupt := context.WithCancel(command.Context())
	driver, err := endpoint.Connect(ctx, config)
	if err != nil {
		interrupt()
		if errors.Is(err, context.DeadlineExceeded) {
			err = exitError{fmt.Errorf("UNDECIDED: %w", err), exitUndecided}
		}
		return runs, nil, err
	}
	command.SetContext(ctx)
	command.PrintErrf("csisim: real volumes will be made by %s at %s. Their names start with %s, and they are deleted after each run.\n",
		driver.Name(), config.Address, driver.Prefix())

	signals, finished := make(chan os.Signal, 2), make(chan struct{})
	// A closed terminal or pipe must not end the program before it has cleaned up.
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)
	go func() {
		defer close(finished)
		if _, ok := <-signals; !ok {
			return
		}
		interrupt()
		command.PrintErrln("csisim: cleaning up. Press Ctrl-C again to stop at once and list what is left.")
		for again := range signals {
			// A terminal that closes sends several.
			if again != syscall.SIGHUP {
				if left := driver.Left(); left != nil {
					command.PrintErrln(left)
				}
				os.Exit(exitUndecided)
			}
		}
	}()
	return cluster.Config{Endpoint: driver}, func() error {
		signal.Stop(signals)
		close(signals)
		<-finished
		interrupt()
		if err := errors.Join(driver.Left(), driver.Close()); err != nil {
			return exitError{err, exitFailed}
		}
		return nil
	}, nil
}

// words spells the flags that were given, for a command that repeats a finding.
func (f *endpointFlags) words() (text string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch {
			case !flag.Changed || flag.NoOptDefVal != "" && flag.NoOptDefVal != value:
			case flag.NoOptDefVal != "":
				text += " --" + flag.Name
			default:
				text += " --" + flag.Name + " " + shellWord(value)
			}
		}
	})
	return text
}
