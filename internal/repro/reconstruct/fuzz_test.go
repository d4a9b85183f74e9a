package reconstruct

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/csisim/csisim/internal/script/syntax"
)

// FuzzPlot takes any text as far as the commands of a script, which must stay commands.
func FuzzPlot(f *testing.F) {
	for _, name := range []string{"detach", "provisioning"} {
		text, err := os.ReadFile("../../../scenarios/testdata/" + name + ".log")
		require.NoError(f, err)
		f.Add(text)
		f.Add(text[len(text)/2:])
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		log, err := Read([]Input{{"log", bytes.NewReader(text)}}, "")
		if err != nil {
			return
		}
		cast, err := newCast(log)
		if err != nil {
			return
		}
		p := newPlot(cast)
		commands := cast.setting()
		written := &syntax.Script{File: "script"}
		for _, deed := range p.deeds {
			commands = append(commands, deed.make())
			written.Lines = append(written.Lines, syntax.Line{Comment: deed.why})
		}
		for _, command := range commands {
			written.Lines = append(written.Lines, syntax.Line{Words: command.Words})
		}
		formatted, err := syntax.Format(written)
		require.NoError(t, err)
		read, err := syntax.Parse("script", formatted)
		require.NoError(t, err)
		require.Empty(t, read.Files)
		require.Len(t, read.Lines[len(read.Lines)-len(commands):], len(commands))
		for i, line := range read.Lines[len(read.Lines)-len(commands):] {
			require.Equal(t, commands[i].Words, line.Words)
		}
	})
}
