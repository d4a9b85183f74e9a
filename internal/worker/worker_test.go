package worker

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestMain makes the test binary a worker whose job says how to behave.
func TestMain(m *testing.M) {
	if !Active() {
		os.Exit(m.Run())
	}
	job, _ := Job[string]()
	fmt.Println(strings.Repeat("noise ", tailSize), "last words")
	switch job {
	case "leave":
		return
	case "hang":
		time.Sleep(time.Hour)
	}
	_ = Serve(func(in io.Reader, out io.Writer) error {
		folder, _ := os.Getwd()
		_, _ = fmt.Fprintln(out, folder, os.Getenv("LATER")+os.Getenv(pipesVariable))
		_, err := io.Copy(out, in)
		if job == "fail" {
			return errors.New("failed")
		}
		return err
	})
}

func start(ctx context.Context, t *testing.T, job string) (io.ReadWriteCloser, error) {
	program, err := New(nil, job)
	require.NoError(t, err)
	return program.Start(ctx)
}

func TestAWorkerBeginsAsItsParentBegan(t *testing.T) {
	folder, err := os.Getwd()
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	t.Setenv("LATER", "set")
	w, err := start(t.Context(), t, "echo")
	require.NoError(t, err)
	_, err = io.WriteString(w, "hello")
	require.NoError(t, err)
	want := folder + " \nhello"
	got := make([]byte, len(want))
	_, err = io.ReadFull(w, got)
	require.NoError(t, err)
	assert.Equal(t, want, string(got))
	assert.NoError(t, w.Close())
	assert.True(t, w.(*process).command.ProcessState.Success(), "it ended by itself")
}

func TestAWorkerThatGoesWrongIsQuoted(t *testing.T) {
	_, err := start(t.Context(), t, "leave")
	require.ErrorContains(t, err, "it ended before it was ready: exit status 0")
	assert.ErrorContains(t, err, "last words")
	assert.Less(t, len(err.Error()), 2*tailSize)

	w, err := start(t.Context(), t, "fail")
	require.NoError(t, err)
	assert.ErrorContains(t, w.Close(), "last words")

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = start(ctx, t, "hang")
	assert.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAWorkerThatNeverServesEndsWithItsParent(t *testing.T) {
	program, err := New(nil, "hang")
	require.NoError(t, err)
	w, err := program.launch()
	require.NoError(t, err)
	defer time.AfterFunc(time.Minute, w.kill).Stop()
	require.NoError(t, gob.NewEncoder(w).Encode(program.job))
	require.NoError(t, errors.Join(w.in.Close(), w.out.Close()))
	assert.EqualError(t, w.command.Wait(), "exit status 1")
}
