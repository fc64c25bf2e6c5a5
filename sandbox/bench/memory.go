package bench

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/poolshift/poolshift/sandbox/proc"
)

var residentSizePattern = regexp.MustCompile(`VmRSS:\s+(\d+) kB`)

// measurePeakMemory runs action, and returns the peak total resident size of the processes that have the environment
// entry marker. If processName is set, only processes of that name are counted.
func measurePeakMemory(marker, processName string, action func() error) (peakMB int, err error) {
	done := make(chan error, 1)
	go func() { done <- action() }()
	for {
		select {
		case err := <-done:
			if err == nil && peakMB == 0 {
				err = fmt.Errorf("cannot measure memory: no process matched marker %q and name %q", marker, processName)
			}
			return peakMB, err
		case <-time.After(200 * time.Millisecond):
		}
		peakMB = max(peakMB, sumResidentKB(marker, processName)*1024/1e6)
	}
}

func sumResidentKB(marker, processName string) (totalKB int) {
	for _, pid := range proc.FindByEnvEntry(marker) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // The process may have exited.
		nameMatches := processName == "" || strings.HasPrefix(string(status), "Name:\t"+processName+"\n")
		if match := residentSizePattern.FindSubmatch(status); match != nil && nameMatches {
			sizeKB, _ := strconv.Atoi(string(match[1]))
			totalKB += sizeKB
		}
	}
	return totalKB
}
