package scenarios

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/driver/faulty"
	"github.com/csisim/csisim/internal/suggest"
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
	help:   "Sets a sidecar's flags, spelled as in its Deployment, such as `sidecar provisioner --timeout=60s`. A sidecar that is running restarts.",
	define: simply(func(c *Cluster, words []string) { c.Sidecar(words[0], words[1:]...) }),
}}

func defineDriver(flags *pflag.FlagSet) compiler {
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
	capacity := flags.String("capacity", "0", "the backend's `size`, per zone if local; 0 is unlimited")
	latency := flags.StringToString("latency", nil, "how long the backend takes, as `METHOD=DURATION,...`")
	controller := flags.StringSlice("controller-capabilities", nil, "advertise exactly these `NAMES`, as the CSI spec spells or numbers them")
	plugin := flags.StringSlice("plugin-capabilities", nil, "advertise exactly these `NAMES`")
	copies["zones"] = func(to *driver.MockConfig) { to.Zones = given.Zones }
	copies["capacity"] = func(to *driver.MockConfig) { to.Capacity = given.Capacity }
	copies["latency"] = func(to *driver.MockConfig) { to.Latency = given.Latency }
	copies["controller-capabilities"] = func(to *driver.MockConfig) { to.ControllerCapabilities = given.ControllerCapabilities }
	copies["plugin-capabilities"] = func(to *driver.MockConfig) { to.PluginCapabilities = given.PluginCapabilities }

	return func(_ *Script, arguments []string) (action, error) {
		if len(arguments) > 0 {
			given.Name = arguments[0]
		}
		size, err := resource.ParseQuantity(*capacity)
		if err != nil {
			return nil, fmt.Errorf("--capacity %q is not a size such as 10Gi", *capacity)
		}
		given.Capacity, given.Latency = size.Value(), map[string]time.Duration{}
		for _, method := range slices.Sorted(maps.Keys(*latency)) {
			if given.Latency[method], err = parseDuration((*latency)[method]); err != nil {
				return nil, err
			}
		}
		if given.ControllerCapabilities, err = capabilities[csi.ControllerServiceCapability_RPC_Type](*controller, csi.ControllerServiceCapability_RPC_Type_value); err != nil {
			return nil, err
		}
		if given.PluginCapabilities, err = capabilities[csi.PluginCapability_Service_Type](*plugin, csi.PluginCapability_Service_Type_value); err != nil {
			return nil, err
		}
		var bug faulty.Bug
		if flags.Changed("bug") {
			if bug, err = faulty.Named(*bugName); err != nil {
				return nil, err
			}
		}
		var changed []string
		flags.Visit(func(flag *pflag.Flag) {
			if copies[flag.Name] != nil {
				changed = append(changed, flag.Name)
			}
		})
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
				if len(changed) > 0 {
					c.rejectf("%s is not a mock, and has no settings", name)
				}
				return
			}
			c.actAs(c.words, func() {
				installed.mock.Configure(func(config *driver.MockConfig) {
					for _, flag := range changed {
						copies[flag](config)
					}
				})
			})
		}, given.Validate()
	}
}

// mockWords is the driver command that installs a mock.
func mockWords(config driver.MockConfig) []string {
	words := []string{"driver", driver.NewMock(config).Name()}
	for flag, on := range map[string]bool{
		"no-attach": config.NoAttach, "no-stage": config.NoStage, "no-block": config.NoBlock, "no-topology": config.NoTopology,
		"no-clone": config.NoClone, "local": config.Local, "pause-points": config.PausePoints,
	} {
		if on {
			words = append(words, "--"+flag)
		}
	}
	for flag, value := range map[string]string{
		"attach-limit": strconv.Itoa(config.AttachLimit), "advertised-limit": strconv.Itoa(config.AdvertisedLimit),
		"first-volume-id": strconv.Itoa(config.FirstVolumeID), "capacity": strconv.FormatInt(config.Capacity, 10),
		"topology-key": config.TopologyKey, "node-id": config.NodeID, "vendor-version": config.VendorVersion,
		"zones": pairs(config.Zones), "latency": pairs(config.Latency),
		"controller-capabilities": list(config.ControllerCapabilities), "plugin-capabilities": list(config.PluginCapabilities),
	} {
		if value != "" && value != "0" {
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
