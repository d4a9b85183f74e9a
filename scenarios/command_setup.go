package scenarios

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/internal/mockflags"
)

var setupCommands = []command{{
	name: "nodes", arguments: "NAME...", min: 1, max: many, method: "`Nodes`",
	help:   "Names the nodes that the cluster starts with, in place of node-1 and node-2. It must come before the first command that needs the cluster.",
	define: simply(func(c *Cluster, names []string) { c.Nodes(names...) }),
}, {
	name: "driver", arguments: "[NAME]", max: 1, method: "`Mock` or `Faulty`, and `Configure` on the result",
	help: "Installs a mock driver with its sidecars, in place of the default mock.csi.io. " +
		"The processes of a second driver start with its name, as in `other.csi.io/attacher`. " +
		"For a driver that is already installed, it changes the given settings. " +
		"[Driver bugs](driver-bugs.md) lists the names for `--bug`.",
	define: defineDriver,
}, {
	name: "sidecar", arguments: "PROCESS FLAG...", min: 2, max: many, raw: true, method: "`Sidecar`",
	help:   "Sets the flags of a sidecar or of the snapshot controller, spelled as in its Deployment, such as `sidecar provisioner --timeout=60s`. A sidecar that is running restarts.",
	define: simply(func(c *Cluster, words []string) { c.Sidecar(words[0], words[1:]...) }),
}, {
	name: "replicas", arguments: "PROCESS COUNT", min: 2, max: 2, method: "`Replicas`",
	help: "Runs a sidecar or the snapshot controller in up to 3 pods, which elect a leader on a Lease. Each pod has its own driver process: " +
		"`provisioner-2` calls `driver-2`. It must come before the first command that needs the cluster.",
	define: func(*pflag.FlagSet) compiler {
		return func(_ *Script, words []string) (action, error) {
			count, err := strconv.Atoi(words[1])
			if err != nil {
				return nil, fmt.Errorf("%q is not a number of replicas", words[1])
			}
			return func(c *Cluster) { c.Replicas(words[0], count) }, nil
		}
	},
}}

func defineDriver(flags *pflag.FlagSet) compiler {
	read := mockflags.Define(flags)
	return func(_ *Script, arguments []string) (action, error) {
		mock, err := read(arguments)
		given, bug := mock.Config, mock.Bug
		return func(c *Cluster) {
			if flags.NFlag() > 0 {
				c.endpoint.checkNoMock(c)
			} else if c.endpoint != nil && given.Name == defaultMock {
				return
			}
			name := given.Name
			if len(c.drivers) > 0 {
				name = cmp.Or(name, c.drivers[0].name)
			}
			installed := c.driverNamed(name)
			switch {
			case installed == nil && bug.Name == "":
				c.Mock(given)
				return
			case installed == nil:
				c.Faulty(bug, given)
				return
			case bug.Name != "" && bug.Name != installed.bug:
				c.rejectf("driver %s is already installed, and cannot be given a bug now", name)
			}
			if installed.mock == nil {
				// A saved failure names the user's driver, which its test has installed.
				if len(mock.Changes) > 0 {
					c.rejectf("%s is not a mock, and has no settings", name)
				}
				return
			}
			c.actAs(c.words, func() {
				installed.mock.Configure(func(config *driver.MockConfig) {
					for _, change := range mock.Changes {
						change(config)
					}
				})
			})
		}, err
	}
}

// mockWords is the driver command that installs a mock.
func mockWords(config driver.MockConfig) []string {
	words := []string{"driver", driver.NewMock(config).Name()}
	for flag, on := range map[string]bool{
		"no-attach": config.NoAttach, "no-stage": config.NoStage, "no-block": config.NoBlock, "no-topology": config.NoTopology,
		"no-clone": config.NoClone, "local": config.Local, "pause-points": config.PausePoints,
		"no-expand": config.NoExpand, "offline-expansion": config.OfflineExpansion, "no-node-expansion": config.NoNodeExpansion,
		"node-expansion-only": config.NodeExpansionOnly, "no-modify": config.NoModify, "no-snapshots": config.NoSnapshots,
	} {
		if on {
			words = append(words, "--"+flag)
		}
	}
	for flag, value := range map[string]string{
		"attach-limit": strconv.Itoa(config.AttachLimit), "advertised-limit": strconv.Itoa(config.AdvertisedLimit),
		"first-volume-id": strconv.Itoa(config.FirstVolumeID), "capacity": strconv.FormatInt(config.Capacity, 10),
		"topology-key": config.TopologyKey, "node-id": config.NodeID, "vendor-version": config.VendorVersion,
		"zones": pairs(config.Zones), "latency": pairs(config.Latency), "snapshot-delay": config.SnapshotDelay.String(),
		"controller-capabilities": list(config.ControllerCapabilities), "plugin-capabilities": list(config.PluginCapabilities),
	} {
		if value != "" && value != "0" && value != "0s" {
			words = append(words, "--"+flag+"="+value)
		}
	}
	slices.Sort(words[2:])
	return words
}

func pairs[Value string | time.Duration](values map[string]Value) string {
	var texts []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		texts = append(texts, fmt.Sprint(key, "=", values[key]))
	}
	return strings.Join(texts, ",")
}

func list[Value fmt.Stringer](values []Value) string {
	var texts []string
	for _, value := range values {
		texts = append(texts, value.String())
	}
	return strings.Join(texts, ",")
}
