package campaign

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/csisim/csisim/internal/search"
)

// worker performs one task at a time. An error means that it can perform none.
type worker interface {
	do(context.Context, task) (result, error)
	close()
}

func (c Campaign) jobs() int {
	if c.Spawn == nil {
		return 1
	}
	return max(c.Jobs, 1)
}

func (c Campaign) workers() []worker {
	if c.Spawn == nil {
		return []worker{local{c.Subject}}
	}
	workers := make([]worker, c.jobs())
	for i := range workers {
		workers[i] = &remote{spawn: c.Spawn, digest: c.Subject.Digest()}
	}
	return workers
}

type local struct{ subject search.Subject }

func (l local) do(ctx context.Context, t task) (result, error) {
	return perform(l.subject, t, ctx.Done()), nil
}

func (local) close() {}

// remote is a worker at the end of a connection, which it opens again when it breaks.
type remote struct {
	spawn  func() (io.ReadWriteCloser, error)
	digest string
	link   *link
}

type link struct {
	io.Closer
	done    int
	results *gob.Decoder
	sending sync.Mutex
	tasks   *gob.Encoder
}

const (
	taskAttempts  = 2
	startAttempts = 3
	// workerTasks keeps memory flat. Go never frees the 32 bytes that tie a WaitGroup to its
	// synctest bubble, and only a new process gets them back.
	workerTasks = 2000
)

func (w *remote) do(ctx context.Context, t task) (result, error) {
	var death error
	for range taskAttempts {
		if err := w.start(); err != nil {
			return result{}, err
		}
		r, err := w.link.exchange(ctx, t)
		if err == nil {
			w.link.done++
			// A stalled world may leave a goroutine spinning, which would slow every later run.
			if r.Undecided != "" {
				w.close()
			} else if w.link.done == workerTasks {
				w.renew()
			}
			return r, nil
		}
		death = cmp.Or(w.link.Close(), err)
		w.link = nil
	}
	return result{Lost: fmt.Sprintf("it killed %d workers (%v)", taskAttempts, death)}, nil
}

func (w *remote) start() (err error) {
	for attempt := 0; w.link == nil; attempt++ {
		if attempt == startAttempts {
			return fmt.Errorf("cannot start a worker: %w", err)
		}
		w.link, err = w.connect()
	}
	return nil
}

// renew keeps the old worker if no new one can take its place.
func (w *remote) renew() {
	if fresh, err := w.connect(); err == nil {
		w.close()
		w.link = fresh
	}
}

// connect waits for the worker's greeting, so that one that cannot start is not blamed on a run.
func (w *remote) connect() (*link, error) {
	conn, err := w.spawn()
	if err != nil {
		return nil, err
	}
	l := &link{Closer: conn, results: gob.NewDecoder(conn), tasks: gob.NewEncoder(conn)}
	var greeting result
	if err := l.results.Decode(&greeting); err != nil {
		return nil, cmp.Or(conn.Close(), err)
	}
	if greeting.Digest != w.digest {
		_ = conn.Close() // It has done no work.
		return nil, errors.New("the scenario's files have changed since the search began")
	}
	return l, nil
}

func (w *remote) close() {
	if w.link != nil {
		_ = w.link.Close() // It has given all of its results.
		w.link = nil
	}
}

func (l *link) exchange(ctx context.Context, t task) (r result, err error) {
	if err := l.send(t); err != nil {
		return r, err
	}
	defer context.AfterFunc(ctx, func() { _ = l.send(task{Stop: true}) })() // Decode reports a broken link.
	err = l.results.Decode(&r)
	return r, err
}

func (l *link) send(t task) error {
	l.sending.Lock()
	defer l.sending.Unlock()
	return l.tasks.Encode(t)
}

// Serve is the far end of a worker: it performs a campaign's runs and reproductions. It returns
// as soon as in ends, even in the middle of a run, so that a worker need not outlive its campaign.
func Serve(subject search.Subject, in io.Reader, out io.Writer) error {
	stopped, stop := context.WithCancel(context.Background())
	defer stop()
	tasks, ended := make(chan task, 1), make(chan error, 2)
	go func() {
		defer close(tasks)
		for decoder := gob.NewDecoder(in); ; {
			var t task
			if err := decoder.Decode(&t); err != nil {
				ended <- err
				return
			} else if t.Stop {
				stop()
			} else {
				tasks <- t
			}
		}
	}()
	go func() {
		encoder := gob.NewEncoder(out)
		err := encoder.Encode(result{Digest: subject.Digest()})
		for err == nil {
			t, ok := <-tasks
			if !ok {
				return
			}
			err = encoder.Encode(perform(subject, t, stopped.Done()))
		}
		ended <- err
	}()
	if err := <-ended; !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}
