.PHONY: build demo test lint check-modules cross-compile soak bench smoke generate

# Pulumi's Go host builds with these flags. A build without them shares nothing with it in Go's cache.
export GOFLAGS += -trimpath -buildvcs=false

# Builds bin/sandbox and installs what it runs. The first time takes about ten minutes.
build:
	@command -v go >/dev/null || { echo "Poolshift needs Go on PATH: see https://go.dev/doc/install" >&2; exit 1; }
	go -C sandbox build -o ../bin/sandbox ./cmd/sandbox
	@bin/sandbox setup >/dev/null
	go build -ldflags "-w -s" -o bin/ . ./cmd/kubectl-poolshift

demo: build
	@bin/sandbox demo

test: lint check-modules cross-compile build
	go test -race ./...
	go -C sandbox test -count=1 -timeout 1h ./...

# Package patterns skip testdata. These programs are built with the root module's dependencies, so they are linted there.
TEST_PROGRAMS := $(wildcard sandbox/*/testdata/*/main.go)

# The linter's cache records absolute paths. Shared between checkouts, it replays findings from deleted files.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint:
	linter="$$(go -C tools/lint tool -n golangci-lint)" && "$$linter" run ./... && \
		for program in $(TEST_PROGRAMS); do "$$linter" run $$program || exit 1; done && \
		cd sandbox && "$$linter" run ./...

MODULES := . sandbox sandbox/tools/bridge sandbox/tools/pulumi tools/lint

check-modules:
	for module in $(MODULES); do go -C $$module mod tidy -diff || exit 1; done

# With several packages and no -o, go build discards the binaries.
cross-compile:
	GOOS=darwin GOARCH=arm64 go build . ./cmd/kubectl-poolshift
	GOOS=windows GOARCH=amd64 go build . ./cmd/kubectl-poolshift

# Drives the rollout through 10,000 seeded runs of edits, faults, bad pools and kills, against fakes.
soak:
	go test ./internal/rollout -run TestSeededRuns -seeds 10000 -timeout 1h

# `make bench ONLY=handover` runs one of: handover, traffic, nodes, scale, check, preview, pools, build.
bench: build
	@bin/sandbox bench $(ONLY)

# `make smoke PROJECT=<id>` tries a throwaway stack in a real Google Cloud project. It asks first.
smoke:
	go build -ldflags "-w -s" -o bin/ .
	go -C sandbox build -o ../bin/smoke ./cmd/smoke
	@bin/smoke --project="$$PROJECT" --zone="$$ZONE" --program=bin/poolshift

# Writes stack.schema.json and docs/reference.md from the config types.
generate:
	go test ./tools/reference -update
