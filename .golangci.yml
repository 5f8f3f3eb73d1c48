version: "2"

run:
  tests: true
  allow-serial-runners: true

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - godox
    - govet
    - ineffassign
    - misspell
    - nilnesserr
    - nolintlint
    - rowserrcheck
    - staticcheck
    - unconvert
    - unused
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way: protocol <- schemas <- transports <- actors <- api <- root <- cmd.
    # Tests may wire several layers together.
    depguard:
      rules:
        protocol:
          files: ["${base-path}/protocol/**", "!$test"]
          deny:
            - {pkg: headgate/schemas, desc: protocol is the lowest layer}
        transports-and-above:
          files: ["${base-path}/{protocol,schemas,internal}/**", "!$test"]
          deny:
            - {pkg: headgate/transports, desc: transports is a higher layer}
        actors-and-above:
          files: ["${base-path}/{protocol,schemas,internal,transports}/**", "!$test"]
          deny:
            - {pkg: headgate/actors, desc: actors is a higher layer}
        api-and-above:
          files: ["${base-path}/{protocol,schemas,internal,transports,actors}/**", "!$test"]
          deny:
            - {pkg: headgate/api, desc: api is a higher layer}
        root-and-above:
          files: ["${base-path}/{protocol,schemas,internal,transports,actors,api}/**", "!$test"]
          deny:
            - {pkg: headgate$, desc: only the root package wires parts together}
            - {pkg: headgate/cmd, desc: cmd is the highest layer}
            - {pkg: headgate/tests, desc: the product does not link its test rigs}
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
