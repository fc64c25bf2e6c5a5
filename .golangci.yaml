version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - lll
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - thelper
    - unconvert
    - unparam
  settings:
    lll: {line-length: 120}
    nolintlint: {require-explanation: true, require-specific: true}
    depguard:
      # docs/architecture.md explains the layers. A name that ends in $ is one package; any other is a prefix.
      rules:
        root-module:
          files: ["!**/sandbox/**"]
          deny:
            - {pkg: github.com/poolshift/poolshift/sandbox, desc: the product must not depend on the sandbox}
            - {pkg: github.com/pulumi/pulumi/pkg/v3, desc: "the CLI's module is too large for a library"}
            - {pkg: k8s.io/client-go/kubernetes, desc: the clientset compiles every API group; use internal/kube}
            - {pkg: google.golang.org/api/compute, desc: it is slow to compile; use internal/gcp}
        gke:
          files: ["**/components/gke/*.go"]
          deny:
            - {pkg: github.com/pulumi/pulumi-gcp/sdk/v8/go/gcp/compute, desc: it takes a minute and 5 GB to compile}
        internal:
          files: ["**/internal/**", "!$test"]
          deny:
            - {pkg: github.com/poolshift/poolshift/components, desc: imports never point upward}
            - {pkg: github.com/poolshift/poolshift/stacks, desc: imports never point upward}
        without-pulumi:
          files:
            - "**/internal/addons/**"
            - "**/internal/capacity/**"
            - "**/internal/controlplane/**"
            - "**/internal/drain/**"
            - "**/internal/gcp/**"
            - "**/internal/generation/**"
            - "**/internal/gkepolicy/**"
            - "**/internal/journal/**"
            - "**/internal/kube/**"
            - "**/internal/kubestate/**"
            - "**/internal/nodeops/**"
            - "**/internal/rebuild/**"
            - "**/internal/reconciler/**"
            - "**/internal/retry/**"
            - "**/internal/rollout/**"
            - "**/internal/scheduling/**"
            - "**/internal/startup/**"
            - "**/internal/textformat/**"
            - "**/cmd/kubectl-poolshift/*.go"
          deny:
            - {pkg: github.com/pulumi/, desc: this package decides and acts without Pulumi}
            - {pkg: github.com/poolshift/poolshift/internal/engine, desc: it imports Pulumi}
            - {pkg: github.com/poolshift/poolshift/internal/gcpprovider, desc: it imports Pulumi}
            - {pkg: github.com/poolshift/poolshift/internal/rotationstate, desc: it imports Pulumi}
            - {pkg: github.com/poolshift/poolshift/internal/specs, desc: it imports Pulumi}
        load:
          files: ["**/sandbox/load/*.go"]
          deny:
            - {pkg: github.com/poolshift/poolshift/internal, desc: the observer shares no code with the drain that it checks}
        kubestate:
          files: ["**/internal/kubestate/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolshift/poolshift/internal/kube$
          deny: &other-layers
            - {pkg: github.com/poolshift/poolshift/, desc: this layer may import only the packages that it allows}
        scheduling:
          files: ["**/internal/scheduling/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolshift/poolshift/internal/kubestate$
          deny: *other-layers
        nodeops:
          files: ["**/internal/nodeops/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolshift/poolshift/internal/kube$
            - github.com/poolshift/poolshift/internal/kubestate$
          deny: *other-layers
        drain-plan:
          files: ["**/internal/drain/plan/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolshift/poolshift/internal/kubestate$
            - github.com/poolshift/poolshift/internal/scheduling$
          deny: *other-layers
        drain:
          files: ["**/internal/drain/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolshift/poolshift/internal/drain/plan$
            - github.com/poolshift/poolshift/internal/kube$
            - github.com/poolshift/poolshift/internal/kubestate$
            - github.com/poolshift/poolshift/internal/nodeops$
            - github.com/poolshift/poolshift/internal/scheduling$
            - github.com/poolshift/poolshift/internal/textformat$
          deny: *other-layers
        journal:
          files: ["**/internal/journal/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolshift/poolshift/internal/kube$
            - github.com/poolshift/poolshift/internal/textformat$
          deny: *other-layers
        capacity:
          files: ["**/internal/capacity/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolshift/poolshift/internal/gcp$
            - github.com/poolshift/poolshift/internal/kubestate$
            - github.com/poolshift/poolshift/internal/scheduling$
            - github.com/poolshift/poolshift/internal/textformat$
            - github.com/poolshift/poolshift/internal/validate$
          deny: *other-layers
        reconciler:
          files: ["**/internal/reconciler/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolshift/poolshift/internal/capacity$
            - github.com/poolshift/poolshift/internal/drain$
            - github.com/poolshift/poolshift/internal/drain/plan$
            - github.com/poolshift/poolshift/internal/gcp$
            - github.com/poolshift/poolshift/internal/journal$
            - github.com/poolshift/poolshift/internal/kube$
            - github.com/poolshift/poolshift/internal/kubestate$
            - github.com/poolshift/poolshift/internal/nodeops$
            - github.com/poolshift/poolshift/internal/retry$
            - github.com/poolshift/poolshift/internal/scheduling$
            - github.com/poolshift/poolshift/internal/textformat$
          deny: *other-layers
        rollout:
          files: ["**/internal/rollout/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/poolshift/poolshift/internal/capacity$
            - github.com/poolshift/poolshift/internal/controlplane$
            - github.com/poolshift/poolshift/internal/drain$
            - github.com/poolshift/poolshift/internal/drain/plan$
            - github.com/poolshift/poolshift/internal/gcp$
            - github.com/poolshift/poolshift/internal/journal$
            - github.com/poolshift/poolshift/internal/kube$
            - github.com/poolshift/poolshift/internal/kubestate$
            - github.com/poolshift/poolshift/internal/reconciler$
            - github.com/poolshift/poolshift/internal/scheduling$
            - github.com/poolshift/poolshift/internal/textformat$
            - github.com/poolshift/poolshift/internal/validate$
          deny: *other-layers
  exclusions:
    rules:
      # The binding keeps the generated SDK's names, such as ProjectId.
      - {path: internal/rancher2/, text: "var-naming|ST1003"}
      # A struct tag cannot be wrapped.
      - {linters: [lll], source: '`\w+:".*"`$'}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
