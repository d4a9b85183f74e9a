// Package disks is a small CSI driver over a cloud's API, as an example of testing one with csisim.
package disks

import (
	"context"
	"errors"
)

// Cloud is the part of a cloud's API that the driver needs.
type Cloud interface {
	// Create gives the id of the disk with a name, which it makes if there is none.
	Create(ctx context.Context, name string) (id string, err error)
	Delete(ctx context.Context, id string) error
	Attach(ctx context.Context, id, machine string) error
	Detach(ctx context.Context, id, machine string) error
}

// The cloud's refusals. After any other error, the outcome is unknown.
var (
	ErrNotFound = errors.New("no such disk")
	ErrInUse    = errors.New("the disk is attached")
)
