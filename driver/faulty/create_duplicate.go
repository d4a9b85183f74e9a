package faulty

import (
	"context"
	"fmt"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/protobuf/proto"

	"github.com/csisim/csisim/driver"
	"github.com/csisim/csisim/sim/trace"
)

var duplicateCreateOnRetry = Bug{
	Name:    "duplicate-create-on-retry",
	Summary: "A retried CreateVolume cannot see the unfinished volume by its name, and starts another.",
	Checks:  []string{"duplicate-volume"},
	needs:   pausePoints,
	controller: func(c cloud) csi.ControllerServer {
		c.ControllerServer = c.backend.Driver().Controller(taggedHost{c.host})
		return duplicate{c}
	},
}

type duplicate struct{ cloud }

// CreateVolume searches by tag, which finds only finished volumes. It should give the backend a
// token made from the name, so that a second request joins the first.
func (d duplicate) CreateVolume(ctx context.Context, request *csi.CreateVolumeRequest) (*csi.CreateVolumeResponse, error) {
	name := request.GetName()
	request = proto.CloneOf(request)
	if found := d.find(func(volume driver.Volume) bool {
		return tagOf(volume.Name) == name && !volume.Creating
	}); found != nil && name != "" {
		request.Name = found.Name
		return d.cloud.CreateVolume(ctx, request)
	}
	for task := 2; name != "" && d.byName(request.GetName()) != nil; task++ {
		request.Name = fmt.Sprint(name, taskMark, task)
	}
	return d.cloud.CreateVolume(ctx, request)
}

// In this driver's cloud a name is only a tag, which volumes can share. The mock's names are
// unique, so there each task after the first has a suffix.
const taskMark = ".task-"

func tagOf(name string) string {
	tag, _, _ := strings.Cut(name, taskMark)
	return tag
}

// taggedHost reports each volume under the name that CreateVolume was given.
type taggedHost struct{ driver.Host }

func (h taggedHost) Report(effect trace.Effect) {
	effect.Name = tagOf(effect.Name)
	h.Host.Report(effect)
}
