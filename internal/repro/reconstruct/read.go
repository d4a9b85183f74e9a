package reconstruct

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/csisim/csisim/internal/credential"
	"github.com/csisim/csisim/internal/podlog"
)

// A log beyond these is too busy to follow as a whole.
const (
	maxMessages = 3000
	maxVolumes  = 25
)

// Input is a log as it was saved.
type Input struct {
	Name string
	io.Reader
}

// Log is the flow messages of some inputs, in order of time.
type Log struct {
	files    []string
	sources  []*source
	drivers  handshakes
	driver   handshake
	messages []message
	// starts are the sidecars' own. Each has in Line the index of the message after it.
	starts []message
}

// Read reads logs in bounded memory. An object's name narrows them to its volume.
func Read(inputs []Input, object string) (*Log, error) {
	log := &Log{drivers: handshakes{named: map[string]*handshake{}}}
	var kept []message
	var troubled []string
	total := 0
	keep := func(m message) {
		// Of starts with nothing between them, the last that got to work counts.
		if last := len(kept) - 1; m.Text == started && last >= 0 && kept[last].Text == started && kept[last].Sidecar == m.Sidecar && kept[last].File == m.File {
			if m.Detail != booting {
				kept[last] = m
			}
			return
		}
		if name := cmp.Or(m.Claim, m.Volume, m.Attachment); m.Trouble && len(troubled) < 5 && !slices.Contains(troubled, name) {
			troubled = append(troubled, name)
		}
		total++
		if total <= maxMessages {
			kept = append(kept, m)
		}
	}
	var err error
	if object == "" {
		err = log.scan(inputs, keep)
	} else {
		err = log.scanFor(object, inputs, keep)
	}
	if err != nil {
		return nil, err
	}
	log.arrange(kept)
	switch files := strings.Join(log.files, ", "); {
	case len(log.messages) == 0:
		var lacks []string
		for _, s := range log.sources {
			lacks = append(lacks, s.name+": "+s.lack())
		}
		return nil, errors.New(cmp.Or(strings.Join(lacks, "\n"), "there is no log to read"))
	case total > maxMessages && object != "":
		return nil, fmt.Errorf("%s: %d messages are about %q, and the limit is %d; cut the log to the time that matters", files, total, object, maxMessages)
	case total > maxMessages:
		return nil, tooBusy(files, fmt.Sprintf("%d flow messages, and the limit is %d", total, maxMessages), troubled)
	}
	if err := log.chooseDriver(); err != nil {
		return nil, err
	}
	return log, nil
}

func tooBusy(files, what string, troubled []string) error {
	text := fmt.Sprintf("%s: it has %s; narrow it to one volume with --object NAME", files, what)
	if len(troubled) > 0 {
		text += fmt.Sprintf("\nthere are errors about %q", troubled)
	}
	return errors.New(text)
}

func (l *Log) scan(inputs []Input, emit func(message)) error {
	var credentials credential.Set
	for file, input := range inputs {
		from := &source{name: input.Name}
		l.files, l.sources = append(l.files, input.Name), append(l.sources, from)
		hear := func(m message) {
			m.File, from.used = file, from.used || m.Text != started
			emit(m)
		}
		speakers := map[string]*speaker{}
		for entry, err := range podlog.Scan(input) {
			if err != nil {
				return fmt.Errorf("%s: %w", input.Name, err)
			}
			if speakers[entry.Container] == nil {
				if len(speakers) > 10_000 {
					return fmt.Errorf("%s:%d: it has more than 10,000 containers", input.Name, entry.Line)
				}
				speakers[entry.Container] = &speaker{drivers: &l.drivers, driver: &l.drivers.unnamed, last: map[string]message{}, emit: hear}
			}
			entry.Message = credentials.Logged(entry.Message)
			// A request comes before the error that may repeat its password.
			for _, key := range slices.Backward(slices.Sorted(maps.Keys(entry.Fields))) {
				entry.Fields[key] = credentials.Logged(entry.Fields[key])
			}
			from.note(entry)
			speakers[entry.Container].hear(entry)
		}
		for _, container := range slices.Sorted(maps.Keys(speakers)) {
			speakers[container].flush(nil)
		}
	}
	return nil
}

// scanFor goes over the messages twice, since the line that ties two names together may come last.
func (l *Log) scanFor(object string, inputs []Input, emit func(message)) (err error) {
	file, err := os.CreateTemp("", "csisim-repro-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	buffer := bufio.NewWriter(file)
	spool, kin, count := gob.NewEncoder(buffer), newKinship(), 0
	var spoiled error
	flows := false
	err = l.scan(inputs, func(m message) {
		kin.note(&m, true)
		count++
		flows = flows || m.Text != started
		spoiled = cmp.Or(spoiled, spool.Encode(spooled{m, m.names, m.facts}))
	})
	failed := cmp.Or(err, spoiled, buffer.Flush())
	if failed != nil || !flows {
		return failed
	}
	wanted := kin.named(object)
	if len(wanted) == 0 {
		return fmt.Errorf("--object %q: no claim, volume or attachment in the log has that name, UID or volume id", object)
	}
	reader := gob.NewDecoder(io.NewSectionReader(file, 0, 1<<62))
	for range count {
		var read spooled
		if err := reader.Decode(&read); err != nil {
			return err
		}
		m := read.Message
		m.names, m.facts = read.Names, read.Facts
		if m.Text == started || wanted[kin.of(&m, true)] {
			emit(m)
		}
	}
	return nil
}

// spooled names the embedded parts of a message, which gob would leave out.
type spooled struct {
	Message message
	Names   names
	Facts   facts
}

const year = 366 * 24 * time.Hour

// arrange merges the inputs by time.
func (l *Log) arrange(all []message) {
	if len(all) == 0 {
		return
	}
	// Logs have no year, and one may start on each side of New Year.
	latest := slices.MaxFunc(all, func(a, b message) int { return cmp.Compare(a.Time%year, b.Time%year) }).Time % year
	for i := range all {
		if all[i].Time < latest-year/2 {
			all[i].Time += year
		}
	}
	// A log's own order stands, even where two goroutines took their times the other way round.
	clocks := map[[2]string]time.Duration{}
	for i := range all {
		key := [2]string{l.files[all[i].File], all[i].Sidecar}
		if all[i].Time > clocks[key]-time.Second {
			all[i].Time = max(all[i].Time, clocks[key])
		}
		clocks[key] = all[i].Time
	}
	slices.SortStableFunc(all, func(a, b message) int { return cmp.Compare(a.Time, b.Time) })
	for _, m := range all {
		if m.Text != started {
			l.messages = append(l.messages, m)
		} else {
			m.Line = len(l.messages)
			l.starts = append(l.starts, m)
		}
	}
}

// has reports whether a sidecar speaks in the log.
func (l *Log) has(sidecar string) bool {
	return slices.ContainsFunc(l.messages, func(m message) bool { return m.Sidecar == sidecar })
}

// level is the least -v that prints all of a sidecar's messages.
func (l *Log) level(sidecar string) (level int) {
	for i := range l.messages {
		if l.messages[i].Sidecar == sidecar {
			level = max(level, vocabulary[l.messages[i].Text].level)
		}
	}
	return level
}
