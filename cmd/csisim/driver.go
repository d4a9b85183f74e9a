package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/mockflags"
	"github.com/csisim/csisim/internal/socket"
)

func driverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "driver --endpoint unix:///PATH [NAME]",
		Short: "Serve the mock CSI driver on a socket, for tests of your own",
		Long: "Serve the mock CSI driver on a socket until Ctrl-C: Identity, Controller, and the Node service of one node.\n\n" +
			"Its volumes exist only in memory, and it mounts nothing. NAME is mock.csi.io unless given. The settings\n" +
			"are those of a script's driver command, with latency in real time.",
		Example: "  csisim driver --endpoint unix:///tmp/csi.sock\n  csisim driver --endpoint unix:///tmp/csi.sock disks.example.com --attach-limit 2",
	}
	address := command.Flags().String("endpoint", "", "listen on `unix:///PATH`")
	node := command.Flags().String("node", "node-1", "serve the Node service for the node `NAME`; \"\" serves none")
	read := mockflags.Define(command.Flags())
	// Only a simulation has steps.
	_ = command.Flags().MarkHidden("pause-points")

	command.RunE = func(command *cobra.Command, arguments []string) error {
		if *address == "" || len(arguments) > 1 {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		wanted, err := read(arguments)
		if err != nil {
			return err
		} else if wanted.Config.PausePoints {
			return errors.New("--pause-points works only inside a simulation; to slow down a driver on a socket, use --latency")
		}
		// Before the socket appears, or an early signal would leave it behind.
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		signal.Ignore(syscall.SIGPIPE)
		context.AfterFunc(ctx, stop)

		listener, err := socket.Listen(*address)
		if err != nil {
			return err
		}
		mock := driver.NewMock(wanted.Config)
		_, _ = fmt.Fprintf(command.OutOrStdout(), "Serving %s on %s until Ctrl-C.\n", mock.Name(), *address) // It serves whether or not anyone reads.
		if err := driver.Serve(ctx, wanted.Bug.DriverOf(mock), *node, listener); err != nil {
			return err
		}
		_, _ = fmt.Fprintf(command.OutOrStdout(), "Stopped. Volumes: %d, attachments: %d, mounts: %d, snapshots: %d.\n",
			len(mock.Volumes()), len(mock.Attachments()), len(mock.Mounts()), len(mock.Snapshots()))
		return nil
	}
	return command
}
