package engine

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// FilterErrorLog replaces ctx.Log with a log that reports a program error without the SDK's prefixes. It also drops the
// errors of calls that were aborted because a step failed, which the engine has already reported.
func FilterErrorLog(ctx *pulumi.Context) { ctx.Log = errorFilterLog{ctx.Log} }

type errorFilterLog struct{ pulumi.Log }

// sdkErrorPrefix matches what the SDK prepends to the program's error and to the error of an input.
var sdkErrorPrefix = regexp.MustCompile(
	`^an unhandled error occurred: program failed: \n|` +
		`(waiting for RPCs|marshaling properties|awaiting input property "\w+"): `)

// Error implements pulumi.Log.
func (l errorFilterLog) Error(message string, args *pulumi.LogArgs) error {
	// The SDK combines errors with errors.Join, which puts each on its own line.
	lines := strings.Split(strings.TrimSpace(sdkErrorPrefix.ReplaceAllString(message, "")), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(line, "resource monitor shut down")
	})
	if len(lines) == 0 {
		return nil
	}
	return l.Log.Error(strings.Join(lines, "\n"), args)
}
