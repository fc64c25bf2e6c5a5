package rebuild

import (
	"context"
	"fmt"
	"time"

	"github.com/poolshift/poolshift/internal/gcp"
	"github.com/poolshift/poolshift/internal/generation"
)

const orphanDeletionTimeout = time.Hour

// LogFunc logs a formatted message for the user.
type LogFunc func(format string, args ...any)

// DeleteOrphanedVMs deletes those of orphans that exist: VMs with names that this stack generated, which Compute Engine
// created after the create had been reported as failed. They are not in the state, so Pulumi shows no step for them,
// and each is reported through warnf instead. If preview is true, it only reports them.
func DeleteOrphanedVMs(ctx context.Context, client *gcp.Client, orphans []generation.Ref, preview bool,
	warnf LogFunc,
) error {
	ctx, cancel := context.WithTimeout(ctx, orphanDeletionTimeout)
	defer cancel()
	for _, ref := range orphans {
		exists, err := client.ResourceExists(ctx, formatInstancePath(ref))
		switch {
		case exists && preview:
			warnf("the update deletes %s, which a failed create left outside the state", ref.Name)
		case exists:
			warnf("deleting %s, which a failed create left outside the state", ref.Name)
			err = client.DeleteInstance(ctx, ref.Scope, ref.Name)
		}
		if err != nil {
			return fmt.Errorf("deleting VM %s, which a failed create may have left outside the state: %w",
				ref.Name, err)
		}
	}
	return nil
}

func formatInstancePath(ref generation.Ref) string { return ref.Scope + "/instances/" + ref.Name }
