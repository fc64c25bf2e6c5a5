package bench

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/poolshift/poolshift/sandbox/testenv"
	"github.com/poolshift/poolshift/sandbox/toolchain"
)

var (
	//go:embed pools.tf
	tofuConfig []byte
	//go:embed testdata/bare/main.go
	bareProgram []byte
)

const previewRunCount = 7

func (s suite) benchmarkPreview() error {
	languageHost := "the sandbox's substitute"
	if s.options.Tools.LanguageHost != "" {
		languageHost = "Pulumi's own"
	}
	s.printHeader(fmt.Sprintf("A run with no change, median of %d. Language host: %s", previewRunCount, languageHost),
		"Pools", "`pulumi preview`", "Bare program", "Ratio",
		"Prebuilt", "Bare program, prebuilt", "Ratio", "`tofu plan`")
	var firstUpdateRows [][]any
	for _, poolCount := range []int{3, 50, 200} {
		row, err := s.comparePreviews(poolCount)
		if err != nil {
			return err
		}
		firstUpdateRows = append(firstUpdateRows, row)
	}
	s.printHeader("The first update, in an existing cluster", "Pools", "`pulumi up`", "Bare program", "`tofu apply`")
	for _, row := range firstUpdateRows {
		s.printRow(row...)
	}
	return nil
}

// comparePreviews prints the row of preview times for poolCount pools. It returns the row for the updates that created
// those pools.
func (s suite) comparePreviews(poolCount int) (firstUpdateRow []any, err error) {
	options := s.options
	// With no Binary, the language host runs `go build` in each run, as it does for a user.
	options.Binary, options.NoKubernetes = "", true
	options.StackFile = formatStackFile(poolCount, "autoscaling: {min: 1, max: 3}")
	env, err := testenv.Start(s.ctx, options)
	if err != nil {
		return nil, err
	}
	defer env.Close()
	bareDir, tofuDirFlag, err := s.createReferenceProjects(env, poolCount)
	if err != nil {
		return nil, err
	}
	// measureCommand stores the first error in err, and runs no command after that.
	measureCommand := func(commandLine []string) time.Duration {
		start := time.Now()
		if err == nil {
			_, err = env.RunCommand(s.ctx, commandLine[0], commandLine[1:]...)
		}
		return time.Since(start)
	}
	newPulumiCommandLine := func(dir string, args ...string) []string {
		return slices.Concat([]string{"pulumi", "--cwd", dir}, args, []string{"--stack", options.Stack})
	}
	poolCountFlag := fmt.Sprint("-var=pools=", poolCount)
	firstUpdateRow = []any{
		poolCount,
		measureCommand(newPulumiCommandLine(env.Dir, "up", "--yes", "--skip-preview")),
		measureCommand(newPulumiCommandLine(bareDir, "up", "--yes", "--skip-preview")),
		measureCommand([]string{"tofu", tofuDirFlag, "apply", "-auto-approve", poolCountFlag}),
	}
	var commandLines [][]string
	for _, dir := range []string{env.Dir, bareDir, env.TempPath("poolshift"), env.TempPath("bare")} {
		commandLines = append(commandLines, newPulumiCommandLine(dir, "preview", "--expect-no-changes"))
	}
	commandLines = append(commandLines, []string{"tofu", tofuDirFlag, "plan", "-detailed-exitcode", poolCountFlag})
	err = cmp.Or(err, createPrebuiltProject(env, env.Dir, "poolshift"), createPrebuiltProject(env, bareDir, "bare"))
	durations := make([][]time.Duration, len(commandLines))
	for range previewRunCount {
		for i, commandLine := range commandLines {
			durations[i] = append(durations[i], measureCommand(commandLine))
		}
	}
	if err != nil {
		return nil, err
	}
	poolshift, bare := computeMedian(durations[0]), computeMedian(durations[1])
	prebuilt, prebuiltBare := computeMedian(durations[2]), computeMedian(durations[3])
	s.printRow(poolCount, poolshift, bare, formatRatio(poolshift, bare),
		prebuilt, prebuiltBare, formatRatio(prebuilt, prebuiltBare), computeMedian(durations[4]))
	return firstUpdateRow, nil
}

func formatRatio(numerator, denominator time.Duration) string {
	return fmt.Sprintf("%.2f", numerator.Seconds()/denominator.Seconds())
}

// createReferenceProjects defines the same poolCount pools in a plain Pulumi program, in the same Go module, and in an
// OpenTofu configuration. It builds both Go programs. It returns the plain program's directory, and the -chdir flag for
// tofu.
func (s suite) createReferenceProjects(
	env *testenv.Environment, poolCount int,
) (bareDir, tofuDirFlag string, err error) {
	bareDir, tofuDirFlag = filepath.Join(env.Dir, "bare"), "-chdir="+env.TempPath("tofu")
	stack := env.Options.Stack
	projectFile := "name: bare\nruntime: {name: go, options: {buildTarget: bin/bare}}\n"
	stackFile := testenv.FormatStackFile("gcp:project: "+testenv.DefaultProject, fmt.Sprint("bare:pools: ", poolCount))
	for path, content := range map[string][]byte{
		filepath.Join(bareDir, "main.go"):               bareProgram,
		filepath.Join(bareDir, "Pulumi.yaml"):           []byte(projectFile),
		filepath.Join(bareDir, "Pulumi."+stack+".yaml"): []byte(stackFile),
		env.TempPath("tofu/main.tf"):                    tofuConfig,
	} {
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
	}
	_, pulumiErr := env.RunCommand(s.ctx, "pulumi", "--cwd", bareDir, "stack", "init", stack)
	_, tofuErr := env.RunCommand(s.ctx, "tofu", tofuDirFlag, "init")
	return bareDir, tofuDirFlag, errors.Join(err, pulumiErr, tofuErr,
		toolchain.BuildPackage(s.ctx, bareDir, ".", "bin/bare"),
		toolchain.BuildPackage(s.ctx, env.Dir, ".", "bin/poolshift"))
}

// createPrebuiltProject creates a second project directory for the stack in sourceDir. There Pulumi runs the binary
// sourceDir/bin/<name>, and does not run `go build`.
func createPrebuiltProject(env *testenv.Environment, sourceDir, name string) error {
	dir, stackFileName := env.TempPath(name), "Pulumi."+env.Options.Stack+".yaml"
	binary := filepath.Join(sourceDir, "bin", name)
	projectFile := fmt.Appendf(nil, "name: %s\nruntime: {name: go, options: {binary: %q}}\n", name, binary)
	return errors.Join(
		os.Mkdir(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "Pulumi.yaml"), projectFile, 0o600),
		os.Symlink(filepath.Join(sourceDir, stackFileName), filepath.Join(dir, stackFileName)))
}
