version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - dupword
    - durationcheck
    - errname
    - errorlint
    - exptostd
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - godox
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - predeclared
    - reassign
    - revive
    - sloglint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        core:
          files: ["**/queue/*.go", "**/drain/*.go", "!$test"]
          deny:
            - {pkg: github.com/shaper/shaper/adapters, desc: imports run from adapters to the core}
        miniredis:
          files: ["!**/internal/demo/*.go"]
          deny:
            - {pkg: github.com/alicebob/miniredis, desc: only the demo runs on it; tests use a real server}
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    thelper:
      test: {begin: false}
      benchmark: {begin: false}
      tb: {begin: false}
    usetesting:
      os-mkdir-temp: false
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gocognit, unparam, bodyclose]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/shaper/shaper]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
