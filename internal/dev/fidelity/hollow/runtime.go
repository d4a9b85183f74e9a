//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	critesting "k8s.io/cri-api/pkg/apis/testing"
)

// containerRuntime is Kubernetes' fake runtime with its state in a file, so that containers outlive the kubelet.
type containerRuntime struct {
	*critesting.FakeRuntimeService
	file string
	// lifetimes holds a time.Duration for the id of each container that is to exit.
	lifetimes sync.Map
}

// exitVariable names the environment variable that makes a container exit with 0 after a duration, such as 10s. Any
// other container runs until it is stopped. plane.ExitAfter sets it.
const exitVariable = "HOLLOW_EXIT_AFTER"

type runtimeState struct {
	BootID     string
	Sandboxes  map[string]*critesting.FakePodSandbox
	Containers map[string]*critesting.FakeContainer
}

func loadRuntime(file string) (*containerRuntime, error) {
	critesting.FakePodSandboxIPs = []string{"127.0.0.2"}
	r := &containerRuntime{FakeRuntimeService: critesting.NewFakeRuntimeService(), file: file}
	r.FakeStatus = &cri.RuntimeStatus{Conditions: []*cri.RuntimeCondition{
		{Type: cri.RuntimeReady, Status: true}, {Type: cri.NetworkReady, Status: true},
	}}
	saved, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	var state runtimeState
	if err := json.Unmarshal(saved, &state); err != nil {
		return nil, err
	}
	r.Sandboxes, r.Containers = state.Sandboxes, state.Containers
	if state.BootID != *bootID {
		r.loseProcesses()
	}
	return r, r.save(nil)
}

// loseProcesses leaves what containerd reports after a reboot: it remembers everything, and nothing runs.
func (r *containerRuntime) loseProcesses() {
	for _, sandbox := range r.Sandboxes {
		sandbox.State = cri.PodSandboxState_SANDBOX_NOTREADY
	}
	for _, c := range r.Containers {
		if c.State != cri.ContainerState_CONTAINER_EXITED {
			c.State, c.ExitCode, c.Reason, c.FinishedAt = cri.ContainerState_CONTAINER_EXITED, 255, "Unknown", time.Now().UnixNano()
		}
	}
}

// save follows a change, and passes on its error. The file is replaced whole, since the kubelet may be killed at any time.
func (r *containerRuntime) save(changeErr error) error {
	if changeErr != nil {
		return changeErr
	}
	r.Lock()
	defer r.Unlock()
	encoded, err := json.Marshal(runtimeState{*bootID, r.Sandboxes, r.Containers})
	if err != nil {
		return err
	}
	if err := os.WriteFile(r.file+".new", encoded, 0o600); err != nil {
		return err
	}
	return os.Rename(r.file+".new", r.file)
}

func (r *containerRuntime) RunPodSandbox(ctx context.Context, config *cri.PodSandboxConfig, handler string) (string, error) {
	id, err := r.FakeRuntimeService.RunPodSandbox(ctx, config, handler)
	return id, r.save(err)
}

// StopPodSandbox accepts a sandbox that has been removed, as the CRI requires. That is the only error of the fake.
func (r *containerRuntime) StopPodSandbox(ctx context.Context, id string) error {
	_ = r.FakeRuntimeService.StopPodSandbox(ctx, id)
	return r.save(nil)
}

func (r *containerRuntime) RemovePodSandbox(ctx context.Context, id string) error {
	return r.save(r.FakeRuntimeService.RemovePodSandbox(ctx, id))
}

func (r *containerRuntime) CreateContainer(ctx context.Context, sandbox string, config *cri.ContainerConfig,
	sandboxConfig *cri.PodSandboxConfig) (string, error) {
	id, err := r.FakeRuntimeService.CreateContainer(ctx, sandbox, config, sandboxConfig)
	for _, variable := range config.Envs {
		if lifetime, err := time.ParseDuration(variable.Value); variable.Key == exitVariable && err == nil {
			r.lifetimes.Store(id, lifetime)
		}
	}
	return id, r.save(err)
}

func (r *containerRuntime) StartContainer(ctx context.Context, id string) error {
	err := r.save(r.FakeRuntimeService.StartContainer(ctx, id))
	if lifetime, exits := r.lifetimes.LoadAndDelete(id); exits && err == nil {
		// The container may be gone by then.
		time.AfterFunc(lifetime.(time.Duration), func() { _ = r.StopContainer(context.Background(), id, 0) })
	}
	return err
}

func (r *containerRuntime) StopContainer(ctx context.Context, id string, timeout int64) error {
	return r.save(r.FakeRuntimeService.StopContainer(ctx, id, timeout))
}

func (r *containerRuntime) RemoveContainer(ctx context.Context, id string) error {
	return r.save(r.FakeRuntimeService.RemoveContainer(ctx, id))
}
