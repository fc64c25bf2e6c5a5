package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/generation"
	"github.com/poolshift/poolshift/internal/retry"
	"github.com/poolshift/poolshift/internal/startup"
)

// StartupOptions are the parameters of WaitForStartupScript.
type StartupOptions struct {
	// VM is the new VM.
	VM generation.Ref
	// Predecessors are the replaced VMs, which may already be deleted.
	Predecessors []generation.Ref
	// Timeout is the option startupTimeout.
	Timeout time.Duration
	// Secrets are redacted from the script output that an error quotes.
	Secrets []string
	// Preview logs that the update will wait, and skips the wait.
	Preview bool
	Infof   LogFunc
}

// WaitForStartupScript waits until the startup script of opts.VM has finished, and returns an error if the script fails
// or exceeds opts.Timeout. It returns immediately if none of opts.Predecessors exists.
func WaitForStartupScript(ctx context.Context, client *gcp.Client, opts StartupOptions) error {
	ctx, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()
	existing, err := listExistingVMs(ctx, client, opts.Predecessors)
	if len(existing) == 0 || err != nil {
		return err
	}
	predecessors := strings.Join(existing, " and ")
	opts.Infof("%s is kept until the startup script of %s has succeeded", predecessors, opts.VM.Name)
	if opts.Preview {
		return nil
	}

	var log startup.Log
	var offset int64
	err = retry.PollUntil(ctx, func() (_ string, err error) {
		var text string
		if text, offset, err = client.ReadSerialOutput(ctx, opts.VM.Scope, opts.VM.Name, offset); err != nil {
			return "", err
		}
		if log.AppendOutput(text); log.Finished || log.Failure != "" {
			return "", nil
		}
		return fmt.Sprintf("the script to finish, after startupTimeout (%s)", opts.Timeout), nil
	})
	if err == nil && log.Failure == "" {
		return nil
	}
	cause := cmp.Or(err, errors.New(startup.RedactLine(log.Failure, opts.Secrets...)))
	lastLines := cmp.Or(strings.Join(log.LastLines(opts.Secrets...), "\n  > "), "(none)")
	return fmt.Errorf("startup script of VM %s did not succeed: %w\nLast lines of its output:\n  > %s\n"+
		"%s keeps running, and so does the new VM. Fix the script, or reset the new VM to rerun it, and then run "+
		"`pulumi up`. To skip this wait, set startupTimeout: 0s", opts.VM.Name, cause, lastLines, predecessors)
}

// listExistingVMs returns the names of those of refs that exist.
func listExistingVMs(ctx context.Context, client *gcp.Client, refs []generation.Ref) ([]string, error) {
	var names []string
	for _, ref := range refs {
		exists, err := client.ResourceExists(ctx, formatInstancePath(ref))
		if err != nil {
			return nil, err
		} else if exists {
			names = append(names, ref.Name)
		}
	}
	return names, nil
}
