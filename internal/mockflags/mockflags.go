// Package mockflags spells a mock driver's settings as flags, for scripts and for the command line alike.
package mockflags

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/spf13/pflag"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/internal/quantity"
	"github.com/csisim/csisim/internal/suggest"
)

// Mock is what the flags ask for.
type Mock struct {
	Config driver.MockConfig
	// Bug has no name for a correct driver.
	Bug faulty.Bug
	// Changes set, in another configuration, each setting that was given.
	Changes []func(*driver.MockConfig)
}

// Define adds the flags. Read is for once they are parsed, and takes the driver's name if there is one.
func Define(flags *pflag.FlagSet) (read func(arguments []string) (Mock, error)) {
	var given driver.MockConfig
	// Only the flags that were given are copied, so that a second command changes no others.
	copies := map[string]func(*driver.MockConfig){}
	boolean := func(name, help string, field func(*driver.MockConfig) *bool) {
		flags.BoolVar(field(&given), name, false, help)
		copies[name] = func(to *driver.MockConfig) { *field(to) = *field(&given) }
	}
	number := func(name, help string, field func(*driver.MockConfig) *int) {
		flags.IntVar(field(&given), name, 0, help)
		copies[name] = func(to *driver.MockConfig) { *field(to) = *field(&given) }
	}
	text := func(name, help string, field func(*driver.MockConfig) *string) {
		flags.StringVar(field(&given), name, "", help)
		copies[name] = func(to *driver.MockConfig) { *field(to) = *field(&given) }
	}
	bugName := flags.String("bug", "", "give the driver this real driver's bug, by `NAME`")
	boolean("no-attach", "no ControllerPublishVolume", func(m *driver.MockConfig) *bool { return &m.NoAttach })
	boolean("no-stage", "no NodeStageVolume", func(m *driver.MockConfig) *bool { return &m.NoStage })
	boolean("no-block", "refuse Block volumes", func(m *driver.MockConfig) *bool { return &m.NoBlock })
	boolean("no-clone", "refuse to clone volumes", func(m *driver.MockConfig) *bool { return &m.NoClone })
	boolean("no-expand", "no expansion", func(m *driver.MockConfig) *bool { return &m.NoExpand })
	boolean("no-modify", "no ControllerModifyVolume", func(m *driver.MockConfig) *bool { return &m.NoModify })
	boolean("no-snapshots", "no snapshots", func(m *driver.MockConfig) *bool { return &m.NoSnapshots })
	boolean("offline-expansion", "refuse to expand an attached volume", func(m *driver.MockConfig) *bool { return &m.OfflineExpansion })
	boolean("no-node-expansion", "no NodeExpandVolume", func(m *driver.MockConfig) *bool { return &m.NoNodeExpansion })
	boolean("node-expansion-only", "no ControllerExpandVolume", func(m *driver.MockConfig) *bool { return &m.NodeExpansionOnly })
	boolean("no-topology", "report no topology", func(m *driver.MockConfig) *bool { return &m.NoTopology })
	boolean("local", "a volume is reachable only from the zone it was made in", func(m *driver.MockConfig) *bool { return &m.Local })
	boolean("pause-points", "make a step of each backend operation, such as \"driver creating\"", func(m *driver.MockConfig) *bool { return &m.PausePoints })
	number("attach-limit", "volumes that one node can attach", func(m *driver.MockConfig) *int { return &m.AttachLimit })
	number("advertised-limit", "the limit that NodeGetInfo reports, if another; -1 for none", func(m *driver.MockConfig) *int { return &m.AdvertisedLimit })
	number("first-volume-id", "number the volumes from this id", func(m *driver.MockConfig) *int { return &m.FirstVolumeID })
	text("topology-key", "the topology label (default topology.NAME/node)", func(m *driver.MockConfig) *string { return &m.TopologyKey })
	text("node-id", "one CSI node id for every node (default its name)", func(m *driver.MockConfig) *string { return &m.NodeID })
	text("vendor-version", "the version that GetPluginInfo reports", func(m *driver.MockConfig) *string { return &m.VendorVersion })
	flags.StringToStringVar(&given.Zones, "zones", nil, "topology values, as `NODE=ZONE,...`; other nodes have their name")
	flags.DurationVar(&given.SnapshotDelay, "snapshot-delay", 0, "the time from a snapshot's cut until it is ready")
	copies["snapshot-delay"] = func(to *driver.MockConfig) { to.SnapshotDelay = given.SnapshotDelay }
	capacity := flags.String("capacity", "0", "the backend's `size`, per zone if local; 0 is unlimited")
	latency := flags.StringToString("latency", nil, "how long the backend takes, as `METHOD=DURATION,...`")
	controller := flags.StringSlice("controller-capabilities", nil, "advertise exactly these `NAMES`, as the CSI spec spells or numbers them")
	plugin := flags.StringSlice("plugin-capabilities", nil, "advertise exactly these `NAMES`")
	copies["zones"] = func(to *driver.MockConfig) { to.Zones = given.Zones }
	copies["capacity"] = func(to *driver.MockConfig) { to.Capacity = given.Capacity }
	copies["latency"] = func(to *driver.MockConfig) { to.Latency = given.Latency }
	copies["controller-capabilities"] = func(to *driver.MockConfig) { to.ControllerCapabilities = given.ControllerCapabilities }
	copies["plugin-capabilities"] = func(to *driver.MockConfig) { to.PluginCapabilities = given.PluginCapabilities }

	return func(arguments []string) (Mock, error) {
		if len(arguments) > 0 {
			given.Name = arguments[0]
		}
		size, err := quantity.Parse(*capacity)
		if err != nil {
			return Mock{}, fmt.Errorf("--capacity %q is not a size such as 10Gi", *capacity)
		}
		given.Capacity, given.Latency = size.Value(), map[string]time.Duration{}
		for _, method := range slices.Sorted(maps.Keys(*latency)) {
			if given.Latency[method], err = time.ParseDuration((*latency)[method]); err != nil || given.Latency[method] < 0 {
				return Mock{}, fmt.Errorf("%q is not a duration such as 500ms, 10s or 6m", (*latency)[method])
			}
		}
		if given.ControllerCapabilities, err = capabilities[csi.ControllerServiceCapability_RPC_Type](*controller, csi.ControllerServiceCapability_RPC_Type_value); err != nil {
			return Mock{}, err
		}
		if given.PluginCapabilities, err = capabilities[csi.PluginCapability_Service_Type](*plugin, csi.PluginCapability_Service_Type_value); err != nil {
			return Mock{}, err
		}
		mock := Mock{Config: given}
		if flags.Changed("bug") {
			if mock.Bug, err = faulty.Named(*bugName); err != nil {
				return Mock{}, err
			}
		}
		flags.Visit(func(flag *pflag.Flag) {
			if change := copies[flag.Name]; change != nil {
				mock.Changes = append(mock.Changes, change)
			}
		})
		return mock, given.Validate()
	}
}

func capabilities[Type ~int32](names []string, values map[string]int32) (types []Type, err error) {
	for _, name := range names {
		value, ok := values[name]
		// A number can name a capability that today's spec no longer has.
		if number, err := strconv.ParseInt(name, 10, 32); err == nil {
			value, ok = int32(number), true
		}
		if !ok {
			return nil, fmt.Errorf("unknown capability %q%s", name, suggest.DidYouMean(name, slices.Sorted(maps.Keys(values))))
		}
		types = append(types, Type(value))
	}
	return types, nil
}
