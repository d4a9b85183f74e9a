// Package faulty has variants of the mock driver, each with one bug, nearly all of which real drivers have shipped.
//
//	bug, err := faulty.Named("replay-ok-before-ready")
//	cluster.Install(bug.Driver(driver.MockConfig{}))
//
// In a script that is "driver --bug replay-ok-before-ready".
//
// A variant wraps the mock's Controller or Node service, and treats it as the API of its cloud.
// It uses only what package driver exports, so each file is also an example of how to plant a bug.
package faulty

import (
	"fmt"
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/suggest"
)

// Bug is one way for a driver to be wrong. The zero Bug leaves the mock correct.
type Bug struct {
	Name    string
	Summary string
	// Checks names the checks that catch the mistake itself. Others may report what follows from it.
	Checks []string

	// needs sets what the backend must have for the bug to show.
	needs func(*driver.MockConfig)
	// controller and node are called at every start, so what they hold is lost in a crash.
	controller func(cloud) csi.ControllerServer
	node       func(csi.NodeServer) csi.NodeServer
}

// Bugs lists the bugs.
func Bugs() []Bug {
	bugs := []Bug{
		finalErrorAfterInsert, cleanupDeletesLiveVolume, duplicateCreateOnRetry,
		replayOmitsContentSource, replayOKBeforeReady, replayRejectsOwnVolume, cloneSourceUnlocked,
		unpublishOKWhileQueued, unpublishErrorsWhenGone, publishNeverRecovers, unstageRetryOvertakes,
		fullNodeInternal, deleteAttachedInternal, overlappingStageInternal,
		restoreIsEmpty, duplicateSnapshotOnRetry, snapshotReadyEarly, expandOnlyReports,
	}
	for i := range bugs {
		bugs[i].Checks = slices.Clone(bugs[i].Checks)
	}
	return bugs
}

// Named finds a bug.
func Named(name string) (Bug, error) {
	var names []string
	for _, bug := range Bugs() {
		if bug.Name == name {
			return bug, nil
		}
		names = append(names, bug.Name)
	}
	return Bug{}, fmt.Errorf("unknown bug %q%s", name, suggest.DidYouMean(name, names))
}

// Driver gives a driver with the bug, on a new backend.
func (b Bug) Driver(config driver.MockConfig) driver.Driver {
	return b.DriverOf(driver.NewMock(config))
}

// DriverOf gives a driver with the bug, on a backend that the caller can look into. It turns on
// the settings that the bug needs, such as pause points.
func (b Bug) DriverOf(backend *driver.Mock) driver.Driver {
	if b.needs != nil {
		backend.Configure(b.needs)
	}
	correct, wrong := backend.Driver(), backend.Driver()
	if b.controller != nil {
		wrong.Controller = func(host driver.Host) csi.ControllerServer {
			return b.controller(cloud{correct.Controller(host), backend, host})
		}
	}
	if b.node != nil {
		wrong.Node = func(host driver.Host) csi.NodeServer { return b.node(correct.Node(host)) }
	}
	return wrong
}

// pausePoints makes each backend operation a step, at which it can be slow or its poll can fail.
func pausePoints(config *driver.MockConfig) { config.PausePoints = true }

// cloud is a correct Controller service, with a view of its backend.
type cloud struct {
	csi.ControllerServer
	backend *driver.Mock
	host    driver.Host
}

// find gives the first matching volume, finished or not, or nil.
func (c cloud) find(match func(driver.Volume) bool) *driver.Volume {
	volumes := c.backend.Volumes()
	if at := slices.IndexFunc(volumes, match); at >= 0 {
		return &volumes[at]
	}
	return nil
}

func (c cloud) byName(name string) *driver.Volume {
	return c.find(func(volume driver.Volume) bool { return volume.Name == name })
}

func (c cloud) byID(id string) *driver.Volume {
	return c.find(func(volume driver.Volume) bool { return volume.ID == id })
}
