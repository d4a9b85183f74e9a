package plane

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// StartLinkedManager runs kube-controller-manager behind a link until the group stops. It starts no scheduler. Logs and
// resync are as in Controllers.
func (g *Group) StartLinkedManager(logs string, resync time.Duration, link *Link) error {
	const program = "kube-controller-manager"
	proxy, err := g.startProxy(program, link)
	if err != nil {
		return err
	}
	log := filepath.Join(logs, program)
	g.expectLog(log, "Starting persistent volume controller")
	return g.launch(log, g.plane.programs.paths[program],
		"--kubeconfig="+proxy.kubeconfig, "--secure-port=0", "--leader-elect=false", "-v=2",
		"--controllers="+strings.Join(controllers, "-controller,")+"-controller", "--flex-volume-plugin-dir="+g.plane.file("flex"),
		"--kube-api-qps=500", "--kube-api-burst=500", fmt.Sprint("--pvclaimbinder-sync-period=", resync))
}
