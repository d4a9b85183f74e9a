package podlog

import (
	"bufio"
	"io"
	"iter"
	"regexp"
	"time"
)

var header = regexp.MustCompile(`^([IWEF])(\d{4} \d\d:\d\d:\d\d\.\d+) +\d+ (\S+:\d+)\] `)

// Scan streams the entries of a log, and skips what is no entry.
func Scan(in io.Reader) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		lines := bufio.NewScanner(in)
		lines.Buffer(nil, 1<<20)
		for n := 1; lines.Scan(); n++ {
			m := header.FindStringSubmatch(lines.Text())
			if m == nil {
				continue
			}
			at, err := time.Parse("20060102 15:04:05", "2000"+m[2])
			if err != nil {
				continue
			}
			e := Parse(lines.Text()[len(m[0]):])
			e.Line, e.Error, e.Source, e.Time = n, m[1] == "E" || m[1] == "F", m[3], at.Sub(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC))
			if !yield(e, nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(Entry{}, err)
		}
	}
}
