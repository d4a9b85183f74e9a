package worker

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/csisim/csisim/internal/onecore"
)

// parent is nil unless this process is a worker. It connects before any code of the user's runs, so that no process
// which that code starts inherits the pipes or takes itself for a worker.
var parent = connect()

// connection is the far end of a worker.
type connection struct {
	in  io.Reader
	out io.Writer
	// job and err are set once received is closed.
	received chan struct{}
	job      []byte
	err      error
}

func connect() *connection {
	var inNumber, outNumber uintptr
	if _, err := fmt.Sscanf(os.Getenv(pipesVariable), "%d,%d", &inNumber, &outNumber); err != nil {
		return nil
	}
	_ = os.Unsetenv(pipesVariable) // The name is well formed.
	relayed, relay := io.Pipe()
	c := &connection{in: relayed, out: takeOver(outNumber), received: make(chan struct{})}
	go c.listen(bufio.NewReader(takeOver(inNumber)), relay)
	return c
}

// listen reads all the time, so that the worker notices the end of its parent even if it never comes to Serve.
func (c *connection) listen(in *bufio.Reader, relay *io.PipeWriter) {
	c.err = gob.NewDecoder(in).Decode(&c.job)
	close(c.received)
	_, err := io.Copy(relay, in)
	relay.CloseWithError(err)
	time.Sleep(cleanUpTime)
	os.Exit(1)
}

// Active reports whether this process is a worker.
func Active() bool { return parent != nil }

// Job gives a worker the job that was passed to [New].
func Job[J any]() (job J, err error) {
	if !Active() {
		return job, errors.New("this process was not started as a worker")
	}
	<-parent.received
	if parent.err != nil {
		return job, parent.err
	}
	err = gob.NewDecoder(bytes.NewReader(parent.job)).Decode(&job)
	return job, err
}

// Serve has talk converse with the program that started this worker, on one core. The worker should end soon afterwards.
func Serve(talk func(in io.Reader, out io.Writer) error) error {
	defer onecore.Tune()()
	if _, err := io.WriteString(parent.out, ready); err != nil {
		return err
	}
	if err := talk(parent.in, parent.out); err != nil {
		return err
	}
	_, _ = io.WriteString(parent.out, finished) // The parent may have died, which is no fault of the worker's.
	return nil
}
