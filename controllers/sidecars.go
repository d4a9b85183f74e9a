package controllers

import (
	"fmt"

	"github.com/csisim/csisim/controllers/internal/attacher"
	"github.com/csisim/csisim/controllers/internal/provisioner"
	"github.com/csisim/csisim/controllers/internal/resizer"
	"github.com/csisim/csisim/controllers/internal/sidecar"
	"github.com/csisim/csisim/controllers/internal/snapshotter"
	"github.com/csisim/csisim/sim"
)

// Provisioner is external-provisioner, with its own flags, for the driver in the named process.
func Provisioner(driver string, flags ...string) (func(*sim.Process), error) {
	program, err := provisioner.New(driver, flags...)
	return program.Main, err
}

// Attacher is external-attacher, with its own flags, for the driver in the named process.
func Attacher(driver string, flags ...string) (func(*sim.Process), error) {
	program, err := attacher.New(driver, flags...)
	return program.Main, err
}

// Resizer is external-resizer, with its own flags, for the driver in the named process.
func Resizer(driver string, flags ...string) (func(*sim.Process), error) {
	program, err := resizer.New(driver, flags...)
	return program.Main, err
}

// Snapshotter is external-snapshotter's sidecar, with its own flags, for the driver in the named process.
func Snapshotter(driver string, flags ...string) (func(*sim.Process), error) {
	program, err := snapshotter.New(driver, flags...)
	return program.Main, err
}

// SnapshotController is external-snapshotter's controller, with its own flags.
func SnapshotController(flags ...string) (func(*sim.Process), error) {
	program, err := snapshotter.NewController(flags...)
	return program.Main, err
}

// IgnoredFlags lists the flags and feature gates that a sidecar accepts and that have no effect in the simulation.
// The role is "provisioner", "attacher", "resizer", "snapshotter" or "snapshot-controller".
func IgnoredFlags(role string, flags ...string) ([]string, error) {
	var program sidecar.Program
	var err error
	switch role {
	case "provisioner":
		program, err = provisioner.New("", flags...)
	case "attacher":
		program, err = attacher.New("", flags...)
	case "resizer":
		program, err = resizer.New("", flags...)
	case "snapshotter":
		program, err = snapshotter.New("", flags...)
	case "snapshot-controller":
		program, err = snapshotter.NewController(flags...)
	default:
		err = fmt.Errorf("no sidecar has the role %q", role)
	}
	return program.Ignored, err
}
