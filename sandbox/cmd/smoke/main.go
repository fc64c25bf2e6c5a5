// Command smoke creates a temporary stack in a real Google Cloud project, verifies on it the assumptions that Poolshift
// takes from Google's documentation, and destroys it. It uses the caller's pulumi, gke-gcloud-auth-plugin and
// credentials.
package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
)

// confirmationPrompt takes the project, the zone and the cluster name.
const confirmationPrompt = `This creates billable resources in project %[1]s:
  - the GKE cluster %[3]s in %[2]s, with up to six e2-standard-2 and e2-small nodes
  - a VPC with two subnets and Cloud NAT
  - a service account, with two roles on the project
  - up to two n4-standard-2 VMs
It enables the Compute, GKE, IAM and Resource Manager APIs, which remain enabled. Everything else is
destroyed at the end, also after a failure or one Ctrl-C. The Pulumi state is stored in a temporary
directory; no existing stack is changed.

Type yes to continue: `

func main() {
	project := flag.String("project", "", "the ID of the Google Cloud project")
	zone := flag.String("zone", "", "the zone; europe-west1-b if empty")
	program := flag.String("program", "bin/poolshift", "the path of the compiled Poolshift program")
	flag.Parse()
	if err := runSmokeTest(*project, cmp.Or(*zone, "europe-west1-b"), *program); err != nil {
		fmt.Fprintln(os.Stderr, "smoke:", err)
		os.Exit(1)
	}
}

func runSmokeTest(project, zone, program string) error {
	if project == "" {
		return errors.New("--project is required: run make smoke PROJECT=<id> [ZONE=<zone>]")
	}
	for _, executable := range []string{"pulumi", "gke-gcloud-auth-plugin", program} {
		if _, err := exec.LookPath(executable); err != nil {
			return err
		}
	}
	name := "smoke-" + strings.ToLower(rand.Text()[:6])
	fmt.Printf(confirmationPrompt, project, zone, name)
	if input, _ := bufio.NewReader(os.Stdin).ReadString('\n'); strings.TrimSpace(input) != "yes" {
		return errors.New(`the input was not "yes"; nothing has been created`)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	s, err := newStack(ctx, name, project, zone, program)
	if err != nil {
		return err
	}
	results, passed := runChecks(ctx, newSuite(s).listChecks())
	err = s.destroyResources()
	fmt.Printf("\n%s\n", strings.Join(results, "\n"))
	if !passed {
		err = errors.Join(errors.New("a check failed or was interrupted; see the results above"), err)
	}
	return err
}

// runChecks runs checks in order and returns one result line for each. It skips the remaining checks if ctx is
// canceled, or if the first check, which creates the cluster, fails.
func runChecks(ctx context.Context, checks []check) (results []string, passed bool) {
	passed = true
	var skipReason error
	for i, c := range checks {
		fmt.Printf("\n==> %s\n", c.assumption)
		err := skipReason
		if err == nil {
			err = c.verify(ctx)
		}
		switch _, skipped := errors.AsType[skipError](err); {
		case err == nil:
			results = append(results, "holds        "+c.assumption)
		case skipped:
			results = append(results, fmt.Sprintf("not checked  %s: %v", c.assumption, err))
		default:
			results, passed = append(results, fmt.Sprintf("FAILS        %s: %v", c.assumption, err)), false
		}
		if ctx.Err() != nil {
			skipReason, passed = skipError("the run was interrupted"), false
		} else if i == 0 && err != nil {
			skipReason = skipError("there is no cluster")
		}
	}
	return results, passed
}
