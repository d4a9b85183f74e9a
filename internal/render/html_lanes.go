package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/csisim/csisim/internal/names"
	"github.com/csisim/csisim/internal/terminal"
	"github.com/csisim/csisim/internal/tracedata"
)

// laneRole orders the lanes of a sequence diagram. The API server goes between the controllers and the processes
// that call drivers, because that keeps most arrows short.
type laneRole int

const (
	userRole laneRole = iota
	controllerRole
	apiRole
	callerRole
	driverRole
	backendRole
)

func (r laneRole) MarshalText() ([]byte, error) {
	return []byte([]string{"user", "controller", "api", "caller", "driver", "backend"}[r]), nil
}

type lane struct {
	Name string   `json:"name"`
	Role laneRole `json:"role"`
}

type laneSet struct {
	all       []lane
	byProcess map[string]int
	api       int
}

func lanesOf(t []tracedata.Step) laneSet {
	roles := map[string]laneRole{}
	for i := range t {
		s := &t[i]
		switch process := actor(s); {
		case process == "":
		case s.Peer != "":
			roles[process], roles[s.Peer] = max(roles[process], callerRole), driverRole
		case process == string(names.User):
			roles[process] = max(roles[process], userRole)
		default:
			roles[process] = max(roles[process], controllerRole)
		}
	}
	set := laneSet{byProcess: map[string]int{}}
	processes := slices.Sorted(maps.Keys(roles))
	for r := userRole; r < backendRole; r++ {
		if r == apiRole {
			set.api, set.all = len(set.all), append(set.all, lane{"API server", apiRole})
		}
		for _, process := range processes {
			if roles[process] == r {
				set.byProcess[process], set.all = len(set.all), append(set.all, lane{terminal.OneLine(process), r})
			}
		}
	}
	set.all = append(set.all, lane{"backend", backendRole})
	return set
}

func actor(s *tracedata.Step) string {
	if s.Kind == tracedata.Note {
		return cmp.Or(s.Process, string(names.User))
	}
	return s.Process
}

// ends returns the lane of a step's process and the lane that it talks to. Either is -1 if there is none.
func (l laneSet) ends(s *tracedata.Step) (near, far int) {
	index := func(process string) int {
		if i, found := l.byProcess[process]; found {
			return i
		}
		return -1
	}
	if s.Kind == tracedata.APIRequest || s.Kind == tracedata.APIReply || s.Kind == tracedata.Watch {
		return index(actor(s)), l.api
	}
	return index(actor(s)), index(s.Peer)
}
