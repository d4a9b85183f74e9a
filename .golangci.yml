version: "2"
run:
  timeout: 15m
  build-tags: [kubectl, install]
linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - gocritic
    - misspell
    - unconvert
  settings:
    gocritic:
      disable-all: true
      # An action in an if header is easy to overlook.
      enabled-checks: [initClause]
    # The layers of docs/architecture.md, from the bottom up. Each rule names what its layer must not import.
    # Tests may import anything, since they need a cluster to try their package on.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files:
            - "**/internal/{apiobject,memo,messages,names,partial,release,shell,terminal,text}/**"
            - "**/sim/internal/hooks/**"
            - "!$test"
          deny: [{pkg: github.com/csisim/csisim/, desc: "this package imports nothing of csisim"}]
        trace:
          list-mode: lax
          files:
            - "**/sim/trace/**"
            - "**/internal/tracedata/**"
            - "**/internal/render/**"
            - "!$test"
          allow:
            - github.com/csisim/csisim/internal/builtin
            - github.com/csisim/csisim/internal/names
            - github.com/csisim/csisim/internal/render
            - github.com/csisim/csisim/internal/terminal
            - github.com/csisim/csisim/internal/text
            - github.com/csisim/csisim/internal/tracedata
          deny: [{pkg: github.com/csisim/csisim/, desc: "a trace is plain data"}]
        driver:
          list-mode: lax
          files:
            - "**/driver/*.go"
            - "**/driver/faulty/*.go"
            - "!$test"
          allow:
            - github.com/csisim/csisim/driver
            - github.com/csisim/csisim/internal/atomicfile
            - github.com/csisim/csisim/internal/filelock
            - github.com/csisim/csisim/internal/hosting/pausepoint
            - github.com/csisim/csisim/internal/hosting/restconfig
            - github.com/csisim/csisim/internal/hosting/services
            - github.com/csisim/csisim/internal/names
            - github.com/csisim/csisim/internal/suggest
            - github.com/csisim/csisim/internal/tracedata
            - github.com/csisim/csisim/sim/trace
          deny: [{pkg: github.com/csisim/csisim/, desc: "a driver must build without the engine"}]
        checks:
          list-mode: lax
          files:
            - "**/assertions/**"
            - "**/internal/audit/**"
            - "**/internal/why/**"
            - "!$test"
          allow:
            - github.com/csisim/csisim/internal/apiobject
            - github.com/csisim/csisim/internal/audit
            - github.com/csisim/csisim/internal/builtin
            - github.com/csisim/csisim/internal/credential
            - github.com/csisim/csisim/internal/messages
            - github.com/csisim/csisim/internal/names
            - github.com/csisim/csisim/internal/partial
            - github.com/csisim/csisim/internal/release
            - github.com/csisim/csisim/internal/suggest
            - github.com/csisim/csisim/internal/terminal
            - github.com/csisim/csisim/internal/tracedata
            - github.com/csisim/csisim/internal/version
            - github.com/csisim/csisim/sim/trace
          deny: [{pkg: github.com/csisim/csisim/, desc: "checks and explanations only read a trace"}]
        logs:
          list-mode: lax
          files:
            - "**/internal/podlog/**"
            - "**/internal/triage/**"
            - "!$test"
          allow:
            - github.com/csisim/csisim/internal/credential
            - github.com/csisim/csisim/internal/messages
            - github.com/csisim/csisim/internal/podlog
            - github.com/csisim/csisim/internal/terminal
            - github.com/csisim/csisim/internal/text
          deny: [{pkg: github.com/csisim/csisim/, desc: "reading a log needs no simulation"}]
        pasted:
          list-mode: lax
          files:
            - "**/internal/pasted/**"
            - "!$test"
          allow:
            - github.com/csisim/csisim/internal/apiobject
            - github.com/csisim/csisim/internal/builtin
            - github.com/csisim/csisim/internal/credential
            - github.com/csisim/csisim/internal/manifest
            - github.com/csisim/csisim/internal/names
            - github.com/csisim/csisim/internal/partial
            - github.com/csisim/csisim/internal/text
            - github.com/csisim/csisim/internal/triage
          deny: [{pkg: github.com/csisim/csisim/, desc: "reading pasted text needs no simulation"}]
        reports:
          list-mode: lax
          files:
            - "**/sim/explore/**"
            - "!$test"
          allow:
            - github.com/csisim/csisim/internal/summary
            - github.com/csisim/csisim/sim/trace
          deny: [{pkg: github.com/csisim/csisim/, desc: "a report is plain data"}]
        # A new package under internal/ falls under this rule until it is given a place in a layer.
        libraries:
          files:
            - "**/internal/**"
            - "!$test"
            - "!**/{controllers,sim}/**/internal/**"
            - "!**/{controllers,sim}/internal/**"
            - "!**/internal/{hosting,inspect,deploy,cluster,script,search,campaign,progress,dev}/**"
            - "!**/internal/{suite,repl,serve,endpoint,repro,remedy}/**"
          deny:
            - {pkg: "github.com/csisim/csisim/sim$", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/sim/apiserver", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/controllers", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/internal/hosting", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/internal/inspect", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/internal/deploy", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/internal/cluster", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/internal/script", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/internal/search", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/internal/campaign", desc: "a library runs no simulation"}
            - {pkg: "github.com/csisim/csisim/internal/progress", desc: "a library runs no simulation"}
        engine:
          list-mode: lax
          files:
            - "**/sim/*.go"
            - "**/sim/apiserver/**"
            - "!$test"
          allow:
            - github.com/csisim/csisim/internal/builtin
            - github.com/csisim/csisim/internal/credential
            - github.com/csisim/csisim/internal/memo
            - github.com/csisim/csisim/internal/modversion
            - github.com/csisim/csisim/internal/names
            - github.com/csisim/csisim/internal/quantity
            - github.com/csisim/csisim/internal/quota
            - github.com/csisim/csisim/internal/release
            - github.com/csisim/csisim/internal/tracedata
            - github.com/csisim/csisim/sim/apiserver
            - github.com/csisim/csisim/sim/internal
            - github.com/csisim/csisim/sim/trace
          deny: [{pkg: github.com/csisim/csisim/, desc: "the engine knows no storage rule"}]
        controllers:
          files:
            - "**/controllers/**"
            - "**/internal/hosting/**"
            - "!$test"
          deny:
            - {pkg: "github.com/csisim/csisim/internal/cluster", desc: "processes do not know the cluster that they run in"}
            - {pkg: "github.com/csisim/csisim/internal/script", desc: "processes do not know the cluster that they run in"}
            - {pkg: "github.com/csisim/csisim/internal/search", desc: "processes do not know the cluster that they run in"}
            - {pkg: "github.com/csisim/csisim/internal/campaign", desc: "processes do not know the cluster that they run in"}
        cluster:
          files:
            - "**/internal/cluster/**"
            - "!$test"
          deny:
            - {pkg: "github.com/csisim/csisim/internal/script", desc: "scripts, searches and endpoints are built on the cluster"}
            - {pkg: "github.com/csisim/csisim/internal/search", desc: "scripts, searches and endpoints are built on the cluster"}
            - {pkg: "github.com/csisim/csisim/internal/campaign", desc: "scripts, searches and endpoints are built on the cluster"}
            - {pkg: "github.com/csisim/csisim/internal/endpoint", desc: "scripts, searches and endpoints are built on the cluster"}
        script:
          files:
            - "**/internal/script/**"
            - "!$test"
          deny:
            - {pkg: "github.com/csisim/csisim/internal/search", desc: "searches are built on scripts"}
            - {pkg: "github.com/csisim/csisim/internal/campaign", desc: "searches are built on scripts"}
        search:
          files:
            - "**/internal/search/**"
            - "!$test"
          deny:
            - {pkg: "github.com/csisim/csisim/internal/campaign", desc: "campaigns are built on searches"}
        features:
          files:
            - "**/internal/**"
            - "!$test"
            - "!**/internal/dev/**"
          deny:
            - {pkg: "github.com/csisim/csisim/internal/suite", desc: "only scenarios and the command use a feature"}
            - {pkg: "github.com/csisim/csisim/internal/repl$", desc: "only scenarios and the command use a feature"}
            - {pkg: "github.com/csisim/csisim/internal/serve", desc: "only scenarios and the command use a feature"}
            - {pkg: "github.com/csisim/csisim/internal/endpoint$", desc: "only scenarios and the command use a feature"}
            - {pkg: "github.com/csisim/csisim/internal/repro$", desc: "only scenarios and the command use a feature"}
            - {pkg: "github.com/csisim/csisim/internal/remedy", desc: "only scenarios and the command use a feature"}
            - {pkg: "github.com/csisim/csisim/scenarios$", desc: "only scenarios and the command use a feature"}
            - {pkg: "github.com/csisim/csisim/envtest", desc: "it links controller-runtime"}
        parts-of-endpoint:
          files:
            - "**/internal/**"
            - "!$test"
            - "!**/internal/{dev,endpoint}/**"
          deny: [{pkg: github.com/csisim/csisim/internal/endpoint/, desc: "a part of a feature serves only that feature"}]
        parts-of-repro:
          files:
            - "**/internal/**"
            - "!$test"
            - "!**/internal/{dev,repro}/**"
          deny: [{pkg: github.com/csisim/csisim/internal/repro/, desc: "a part of a feature serves only that feature"}]
        product:
          files:
            - "$all"
            - "!$test"
            - "!**/internal/dev/**"
          deny:
            - {pkg: "github.com/csisim/csisim/internal/dev", desc: "tools for developing csisim are no part of it"}
        linknames:
          files:
            - "$all"
            - "!$test"
            - "!**/sim/internal/hooks/**"
            - "!**/controllers/internal/sidecar/fields.go"
          deny:
            - {pkg: "unsafe", desc: "links to private symbols belong in sim/internal/hooks"}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
