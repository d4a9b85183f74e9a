package replay

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/csisim/csisim/driver"
)

// configure applies a script's driver or sidecar command, whose syntax has been checked.
func configure(settings []setting, words []string) ([]setting, error) {
	name, arguments := "", words[1:]
	if words[0] == "sidecar" {
		name = strings.TrimSuffix(path.Dir(words[1]), ".")
	} else if len(arguments) > 0 && !strings.HasPrefix(arguments[0], "-") {
		name = arguments[0]
	}
	at := slices.IndexFunc(settings, func(s setting) bool { return name == "" || name == driver.NewMock(s.MockConfig).Name() })
	if at < 0 {
		at, settings = len(settings), append(settings, setting{driver.MockConfig{Name: name}, map[string][]string{}})
	}
	if words[0] == "sidecar" {
		settings[at].flags[path.Base(words[1])] = words[2:]
		return settings, nil
	}
	return settings, parseDriverFlags(&settings[at].MockConfig, arguments)
}

// parseDriverFlags knows the flags that do not concern timing.
func parseDriverFlags(m *driver.MockConfig, arguments []string) error {
	flags := pflag.NewFlagSet("driver", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for name, field := range map[string]*bool{
		"no-attach": &m.NoAttach, "no-stage": &m.NoStage, "no-block": &m.NoBlock, "no-topology": &m.NoTopology, "local": &m.Local,
	} {
		flags.BoolVar(field, name, *field, "")
	}
	for name, field := range map[string]*int{"attach-limit": &m.AttachLimit, "advertised-limit": &m.AdvertisedLimit, "first-volume-id": &m.FirstVolumeID} {
		flags.IntVar(field, name, *field, "")
	}
	for name, field := range map[string]*string{"topology-key": &m.TopologyKey, "node-id": &m.NodeID, "vendor-version": &m.VendorVersion} {
		flags.StringVar(field, name, *field, "")
	}
	flags.StringToStringVar(&m.Zones, "zones", m.Zones, "")
	flags.Func("capacity", "", func(text string) error {
		size, err := resource.ParseQuantity(text)
		m.Capacity = size.Value()
		return err
	})
	flags.Func("controller-capabilities", "", capabilities(&m.ControllerCapabilities, csi.ControllerServiceCapability_RPC_Type_value))
	flags.Func("plugin-capabilities", "", capabilities(&m.PluginCapabilities, csi.PluginCapability_Service_Type_value))
	if err := flags.Parse(arguments); err != nil {
		return fmt.Errorf("the real side's driver has an %w", err)
	}
	return nil
}

func capabilities[Type ~int32](list *[]Type, values map[string]int32) func(string) error {
	return func(text string) error {
		*list = nil
		for name := range strings.SplitSeq(text, ",") {
			number, _ := strconv.ParseInt(name, 10, 32) // What is not a number is a name.
			*list = append(*list, Type(cmp.Or(int32(number), values[name])))
		}
		return nil
	}
}
