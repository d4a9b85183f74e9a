package trace

import (
	"cmp"
	"maps"
	"slices"
)

// role places a lane in a sequence diagram. With the API server between the controllers and the
// callers of drivers, most arrows are short.
type role int

const (
	userRole role = iota
	controllerRole
	apiRole
	callerRole
	driverRole
	backendRole
)

func (r role) MarshalText() ([]byte, error) {
	return []byte([]string{"user", "controller", "api", "caller", "driver", "backend"}[r]), nil
}

type lane struct {
	Name string `json:"name"`
	Role role   `json:"role"`
}

type laneSet struct {
	all       []lane
	byProcess map[string]int
	api       int
}

func lanesOf(t Trace) laneSet {
	roles := map[string]role{}
	for i := range t {
		s := &t[i]
		switch process := actor(s); {
		case process == "":
		case s.Peer != "":
			roles[process], roles[s.Peer] = max(roles[process], callerRole), driverRole
		case process == "user":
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
				set.byProcess[process], set.all = len(set.all), append(set.all, lane{oneLine(process), r})
			}
		}
	}
	set.all = append(set.all, lane{"backend", backendRole})
	return set
}

func actor(s *Step) string {
	if s.Kind == Note {
		return cmp.Or(s.Process, "user")
	}
	return s.Process
}

// ends gives the lanes of a step's process and of what it talks to, with -1 for none.
func (l laneSet) ends(s *Step) (near, far int) {
	index := func(process string) int {
		if i, found := l.byProcess[process]; found {
			return i
		}
		return -1
	}
	if s.Kind == APIRequest || s.Kind == APIReply || s.Kind == Watch {
		return index(actor(s)), l.api
	}
	return index(actor(s)), index(s.Peer)
}
