package trace

// Finding is something wrong that a check saw in a trace.
type Finding struct {
	// Check is the name of the check, such as "volume-leak".
	Check string
	// Blame is "driver", "backend", "kubernetes", a sidecar such as "provisioner", or the
	// name of a user's process.
	Blame string
	// Bug is the name of the public upstream bug whose cause the trace shows, if any.
	Bug string
	// Warning marks something wasteful that breaks no rule.
	Warning bool
	// Cause is a few words that are the same whenever this goes wrong in the same way. They
	// name no object, so that findings can be grouped.
	Cause string
	// Message says in plain words what broke.
	Message string
	// Object is the API object that the finding is about, if it is about one.
	Object Ref
	// Steps are the numbers of the few steps that led to it, in order.
	Steps []int
}

// Group is equal for findings with one cause.
func (f Finding) Group() string {
	if f.Bug != "" {
		return f.Check + "/" + f.Bug
	}
	return f.Check + "/" + f.Blame + "/" + f.Cause
}

// String tells the finding in one line.
func (f Finding) String() string {
	label := "blame: " + f.Blame
	if f.Bug != "" {
		label = "known bug " + f.Bug + ", " + label
	} else if f.Warning {
		label = "warning, " + label
	}
	return f.Check + " (" + label + "): " + f.Message
}

// Fails reports whether the finding fails a run. Known bugs and warnings do only if strict.
func (f Finding) Fails(strict bool) bool { return strict || f.Bug == "" && !f.Warning }
