// Package startup parses the result of a VM's startup script from the output of serial port 1. The Compute Engine API
// has no status for it: only the guest agent's script runner reports it, on that port.
package startup

import (
	"regexp"
	"slices"
	"strings"
)

// maxLineCount is the number of lines of script output that a Log keeps.
const maxLineCount = 15

// These patterns match the script runner's messages, in both the older and the current guest agent.
var (
	outputPattern  = regexp.MustCompile(`startup-script[a-z0-9-]*(?::|"\), command\("[^"]*"\):) ?(.*)$`)
	startPattern   = regexp.MustCompile(`Starting startup scripts|Running metadata script runner .* for "startup" event`)
	finishPattern  = regexp.MustCompile(`Finished running startup scripts`)
	failurePattern = regexp.MustCompile(`startup-script[a-z0-9-]*(?:" failed with error:)? (exit status [1-9][0-9]*)` +
		`|startup-script[a-z0-9-]*" failed with error: (.*)`)
)

var scriptKeyPattern = regexp.MustCompile(`^(windows-)?startup-script(-url|-ps1|-cmd|-bat)?$`)

// IsScriptKey reports whether key is a metadata key that holds a startup script or its URL.
func IsScriptKey(key string) bool { return scriptKeyPattern.MatchString(key) }

// Log is the parsed serial port output of the latest boot. The zero value is an empty log.
type Log struct {
	// Finished is true once all startup scripts have exited.
	Finished bool
	// Failure is the error of a script that failed, such as "exit status 1", or empty.
	Failure string

	lines       []string
	partialLine string
}

// AppendOutput parses text, which is the next chunk of serial port output and may end in the middle of a line.
func (l *Log) AppendOutput(text string) {
	lines := strings.Split(l.partialLine+text, "\n")
	for _, line := range lines[:len(lines)-1] {
		l.parseLine(strings.TrimRight(line, "\r"))
	}
	l.partialLine = lines[len(lines)-1]
}

func (l *Log) parseLine(line string) {
	// Script output is matched first, so that it is never mistaken for a message of the script runner.
	if match := outputPattern.FindStringSubmatch(line); match != nil {
		text := match[1]
		isShellTrace := strings.HasPrefix(text, "+")                       // A trace contains the values of variables.
		isDuplicate := len(l.lines) > 0 && l.lines[len(l.lines)-1] == text // Some images print each line twice.
		if !isShellTrace && !isDuplicate {
			l.lines = append(l.lines[max(0, len(l.lines)-maxLineCount+1):], text)
		}
	} else if match := failurePattern.FindStringSubmatch(line); match != nil {
		l.Failure = match[1] + match[2]
	} else if finishPattern.MatchString(line) {
		l.Finished = true
	} else if startPattern.MatchString(line) {
		*l = Log{}
	}
}

// LastLines returns the last lines of script output, each redacted with RedactLine.
func (l *Log) LastLines(secrets ...string) []string {
	lines := slices.Clone(l.lines)
	for i, line := range lines {
		lines[i] = RedactLine(line, secrets...)
	}
	return lines
}
