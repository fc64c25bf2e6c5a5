package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// SetParentDeathSignal modifies attr so that the child receives SIGKILL when this process exits, and returns attr.
func SetParentDeathSignal(attr *syscall.SysProcAttr) *syscall.SysProcAttr {
	attr.Pdeathsig = syscall.SIGKILL
	return attr
}

// FindByEnvEntry returns the PIDs of the other processes whose environment contains envEntry, in the form NAME=value.
func FindByEnvEntry(envEntry string) []int {
	var pids []int
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range files {
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
		environ, _ := os.ReadFile(file)
		if pid != os.Getpid() && bytes.Contains(environ, []byte(envEntry+"\x00")) {
			pids = append(pids, pid)
		}
	}
	return pids
}
