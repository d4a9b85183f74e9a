package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

var powerShellEncodings = []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)}

func TestMergeReadsWhatPowerShellWrites(t *testing.T) {
	for _, form := range powerShellEncodings {
		data, err := form.NewEncoder().Bytes([]byte("{\"runs\": 7,\r\n\"findings\": []}\r\n"))
		require.NoError(t, err)
		file := filepath.Join(t.TempDir(), "shard.json")
		require.NoError(t, os.WriteFile(file, data, 0o644))
		_, stdout, stderr := csisim("", "merge", file)
		assert.Contains(t, stdout, "7 runs", stderr)
	}
}

func TestPlayReadsWhatPowerShellWrites(t *testing.T) {
	for _, form := range powerShellEncodings {
		commands, err := form.NewEncoder().String("continue\r\nget pvc\r\n")
		require.NoError(t, err)
		status, stdout, stderr := csisim(commands, "play", "provisioning")
		assert.Equal(t, exitPassed, status, stderr)
		assert.Regexp(t, `pvc-7x2nh +Bound`, stdout)
	}
}
