package reconstruct

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/record"
	"github.com/csisim/csisim/internal/repro/apply"
)

func command(words ...string) record.Command { return record.Command{Words: words} }

// setupCommands returns the commands that come before the cluster starts: its nodes, its driver and the sidecars'
// flags.
func (inv *inventory) setupCommands() []record.Command {
	if (driver.MockConfig{Name: inv.driver.name}).Validate() != nil || inv.driver.name == "" {
		inv.driver.name = "mock.csi.io"
		inv.assume("the driver's name")
	}
	words := []string{"driver", inv.driver.name}
	if inv.driver.version != "" {
		words = append(words, "--vendor-version="+printable(inv.driver.version))
	}
	if slices.Contains(inv.driver.plugin, "CONTROLLER_SERVICE") {
		words = append(words, "--plugin-capabilities="+strings.Join(inv.driver.plugin, ","))
	}
	if slices.Contains(inv.driver.controller, "CREATE_DELETE_VOLUME") {
		words = append(words, "--controller-capabilities="+strings.Join(inv.driver.controller, ","))
	} else {
		inv.assume("the driver's capabilities: those of the mock")
		if inv.usesTrivialHandler() {
			words = append(words, "--no-attach")
		}
	}
	if len(inv.volumes) > 0 {
		if id, err := strconv.Atoi(inv.volumes[0].handle); err == nil && id > 0 && id < 1<<30 {
			words = append(words, fmt.Sprint("--first-volume-id=", id))
		}
	}
	words = append(words, inv.topology()...)
	if len(inv.nodes) == 0 {
		inv.nodes = []string{"node-1"}
	}
	return slices.Concat([]record.Command{command(append([]string{"nodes"}, inv.nodes...)...), command(words...)},
		inv.timeouts())
}

// usesTrivialHandler reports whether the attacher marked volumes as attached without calling the driver, as it does
// for a driver that has no ControllerPublishVolume.
func (inv *inventory) usesTrivialHandler() bool {
	return slices.ContainsFunc(inv.messages, func(m message) bool {
		return m.Text == "Trivial sync started" || m.Text == "Marked VolumeAttachment as attached"
	})
}

// topology adds a node for each segment that a CreateVolume names, and gives the driver's flags for them.
func (inv *inventory) topology() (flags []string) {
	const mostNodes = 6
	var key string
	var values []string
	local := false
	for _, v := range inv.volumes {
		wanted := v.request.GetAccessibilityRequirements()
		for _, topology := range slices.Concat(wanted.GetRequisite(), wanted.GetPreferred()) {
			for _, own := range slices.Sorted(maps.Keys(topology.GetSegments())) {
				key = cmp.Or(key, own)
			}
			if value := apply.ValidOr(topology.GetSegments()[key], ""); value != "" && len(value) < 64 &&
				!slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		local = local || v.local
	}
	config := driver.MockConfig{Name: inv.driver.name, TopologyKey: key}
	if len(values) == 0 || config.Validate() != nil ||
		inv.driver.plugin != nil && !slices.Contains(inv.driver.plugin, "VOLUME_ACCESSIBILITY_CONSTRAINTS") {
		return nil
	}
	// --local is left out if there are pods. Their nodes are fixed by the log, and the mock might put a local volume
	// on another one.
	flags = []string{"--topology-key=" + key}
	if local && !slices.ContainsFunc(inv.messages, func(m message) bool {
		return m.Kind == names.VA || m.Attached || m.Node != ""
	}) {
		flags = append(flags, "--local")
	}
	if len(values) > mostNodes {
		inv.assume("that %d of the %d topology segments are enough", mostNodes, len(values))
	}
	var zones []string
	for i, value := range values[:min(len(values), mostNodes)] {
		if strings.HasSuffix(key, "node") || strings.HasSuffix(key, "hostname") {
			inv.addNode(value)
			continue
		}
		for number := 1; i >= len(inv.nodes); number++ {
			inv.addNode(fmt.Sprintf("node-%d", number))
		}
		zones = append(zones, inv.nodes[i]+"="+value)
		inv.assume("which node is in which zone")
	}
	if len(zones) > 0 {
		flags = append(flags, "--zones="+strings.Join(zones, ","))
	}
	return flags
}

// timeouts raises each sidecar's --timeout if the log shows that it waited longer than the default for the driver.
func (inv *inventory) timeouts() (commands []record.Command) {
	for _, usual := range []struct {
		sidecar string
		timeout time.Duration
	}{{provisioner, 10 * time.Second}, {attacher, 15 * time.Second}} {
		needed := usual.timeout
		for i := range inv.messages {
			m := &inv.messages[i]
			j := inv.previous(i)
			for j >= 0 && inv.messages[j].Text != call && !inv.messages[j].is(startsSync) {
				j = inv.previous(j)
			}
			if m.Sidecar != usual.sidecar || m.Text != response || j < 0 || inv.messages[j].Text != call {
				continue
			}
			took := min(m.Time-inv.messages[j].Time, longestGap).Round(time.Second)
			if m.Code != "DeadlineExceeded" {
				took += 2 * time.Second
			}
			needed = max(needed, took)
		}
		if needed > usual.timeout {
			commands = append(commands, command("sidecar", usual.sidecar, "--timeout="+needed.String()))
		}
	}
	return commands
}
