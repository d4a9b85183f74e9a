package controllers

import (
	"github.com/csisim/csisim/controllers/internal/attacher"
	"github.com/csisim/csisim/controllers/internal/provisioner"
	"github.com/csisim/csisim/controllers/internal/resizer"
	"github.com/csisim/csisim/controllers/internal/snapshotter"
	"github.com/csisim/csisim/sim"
)

// Provisioner is external-provisioner, with its own flags, for the driver in the named process.
func Provisioner(driver string, flags ...string) (func(*sim.Process), error) {
	return provisioner.New(driver, flags...)
}

// Attacher is external-attacher, with its own flags, for the driver in the named process.
func Attacher(driver string, flags ...string) (func(*sim.Process), error) {
	return attacher.New(driver, flags...)
}

// Resizer is external-resizer, with its own flags, for the driver in the named process.
func Resizer(driver string, flags ...string) (func(*sim.Process), error) {
	return resizer.New(driver, flags...)
}

// Snapshotter is external-snapshotter's sidecar, with its own flags, for the driver in the named process.
func Snapshotter(driver string, flags ...string) (func(*sim.Process), error) {
	return snapshotter.New(driver, flags...)
}

// SnapshotController is external-snapshotter's controller, with its own flags.
func SnapshotController(flags ...string) (func(*sim.Process), error) {
	return snapshotter.NewController(flags...)
}
