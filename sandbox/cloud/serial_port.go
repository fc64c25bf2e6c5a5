package cloud

import (
	"net/http"
	"path"
	"strconv"
	"strings"

	compute "google.golang.org/api/compute/v1"
)

// getSerialPortOutput returns the guest agent's output for a VM's startup script. Each response has one line, from the
// offset in the parameter start, to simulate a script that is still running.
func (a *instanceAPI) getSerialPortOutput(r *http.Request, _ *emptyBody) (any, error) {
	vm, err := a.store.getObject[compute.Instance](path.Dir(toResourcePath(r.URL.Path)))
	if err != nil {
		return nil, err
	}
	var output string
	for _, item := range vm.Metadata.Items {
		if item.Key == "startup-script" {
			output = simulateStartupScript(*item.Value)
		}
	}
	start, _ := strconv.Atoi(r.FormValue("start")) // It is 0 if the parameter is omitted.
	start = min(start, len(output))
	next := start + strings.Index(output[start:], "\n") + 1
	return compute.SerialPortOutput{Contents: output[start:next], Start: int64(start), Next: int64(next)}, nil
}

// simulateStartupScript returns the serial port output of script. It interprets the lines `echo TEXT`, `exit N` and
// `sleep infinity`, and ignores all others.
func simulateStartupScript(script string) (output string) {
	logLine := func(line string) { output += "[   12.345678] google_metadata_script_runner[801]: " + line + "\r\n" }
	logLine("Starting startup scripts (version 20250116.00).")
	result := "startup-script exit status 0"
	for line := range strings.Lines(script) {
		command, argument, _ := strings.Cut(strings.TrimSpace(line), " ")
		if command == "echo" {
			logLine("startup-script: " + argument)
		}
		if command == "sleep" && argument == "infinity" {
			return output
		}
		if command == "exit" && argument != "0" {
			result = `Script "startup-script" failed with error: exit status ` + argument
			break
		}
	}
	logLine(result)
	logLine("Finished running startup scripts.")
	return output
}
