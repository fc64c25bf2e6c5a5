package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

func (s suite) benchmarkBuild() error {
	s.printHeader("`go build` with an empty build cache, on two cores",
		"Program", "Time", "Peak memory of all processes", "Size")
	for _, target := range []struct{ name, pkg string }{
		{"The kubectl plugin", "./cmd/kubectl-poolshift"},
		{"The Poolshift program", "."},
		{"One that imports only `gke`", "./examples/attach"},
	} {
		cacheDir, err := os.MkdirTemp("", "poolshift-cache-")
		if err != nil {
			return err
		}
		marker, binary := "GOCACHE="+cacheDir, filepath.Join(cacheDir, "program")
		build := exec.CommandContext(s.ctx, "go", "build", "-trimpath", "-ldflags", "-w -s", "-o", binary, target.pkg)
		build.Dir, build.Env, build.Stderr = s.options.Project, append(os.Environ(), marker, "GOMAXPROCS=2"), os.Stderr
		start := time.Now()
		peakMB, err := measurePeakMemory(marker, "", build.Run)
		elapsed := time.Since(start)
		info, statErr := os.Stat(binary)
		if err := errors.Join(err, statErr, os.RemoveAll(cacheDir)); err != nil {
			return err
		}
		s.printRow(target.name, elapsed, fmt.Sprintf("%.1f GB", float64(peakMB)/1000), fmt.Sprint(info.Size()/1e6, " MB"))
	}
	return nil
}
