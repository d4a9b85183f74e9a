package disks_test

import (
	"context"
	"sync"

	"github.com/csisim/csisim/driver"
	disks "github.com/csisim/csisim/examples/driver"
)

// fakeCloud maps each disk to the machine that it is attached to, if any.
type fakeCloud struct {
	mutex sync.Mutex
	disks map[string]string
}

func newFakeCloud() *fakeCloud { return &fakeCloud{disks: map[string]string{}} }

func (f *fakeCloud) change(ctx context.Context, what string, do func() error) error {
	if err := driver.Pause(ctx, "before-"+what); err != nil {
		return err
	}
	f.mutex.Lock()
	err := do()
	f.mutex.Unlock()
	if err != nil {
		return err
	}
	return driver.Pause(ctx, "after-"+what)
}

func (f *fakeCloud) State() (state driver.State) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for id, machine := range f.disks {
		state.Volumes = append(state.Volumes, driver.Volume{ID: id})
		if machine != "" {
			state.Attachments = append(state.Attachments, driver.Attachment{Volume: id, NodeID: machine})
		}
	}
	return state
}

func (f *fakeCloud) Create(ctx context.Context, name string) (string, error) {
	id := "disks/" + name
	return id, f.change(ctx, "create", func() error {
		if _, exists := f.disks[id]; !exists {
			f.disks[id] = ""
		}
		return nil
	})
}

func (f *fakeCloud) edit(ctx context.Context, what, id string, do func(machine string) error) error {
	return f.change(ctx, what, func() error {
		machine, exists := f.disks[id]
		if !exists {
			return disks.ErrNotFound
		}
		return do(machine)
	})
}

func (f *fakeCloud) Delete(ctx context.Context, id string) error {
	return f.edit(ctx, "delete", id, func(machine string) error {
		if machine != "" {
			return disks.ErrInUse
		}
		delete(f.disks, id)
		return nil
	})
}

func (f *fakeCloud) Attach(ctx context.Context, id, to string) error {
	return f.edit(ctx, "attach", id, func(machine string) error {
		if machine != "" && machine != to {
			return disks.ErrInUse
		}
		f.disks[id] = to
		return nil
	})
}

func (f *fakeCloud) Detach(ctx context.Context, id, from string) error {
	return f.edit(ctx, "detach", id, func(machine string) error {
		if machine == from {
			f.disks[id] = ""
		}
		return nil
	})
}
