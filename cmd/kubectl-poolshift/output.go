package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
)

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// printLinef ignores a write error, which must not stop a drain.
func printLinef(out io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(out, format+"\n", args...)
}

// consoleLogger writes a drain's progress to standard error, and its results to out.
type consoleLogger struct{ out io.Writer }

func (l consoleLogger) Infof(format string, args ...any) { printLinef(l.out, format, args...) }
func (consoleLogger) Warnf(format string, args ...any) {
	printLinef(os.Stderr, "Warning: "+format, args...)
}
func (consoleLogger) Statusf(format string, args ...any) { printLinef(os.Stderr, format, args...) }
