version: "2"

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign

  exclusions:
    rules:
      # Examples clean up as a user's code would.
      - {linters: [errcheck], path: _test\.go$, source: '^\s*defer '}
      # Such a function has the type that an interface or a field asks for.
      - {linters: [unparam], text: '\(error\) is always nil'}
      # Which form of a condition reads better is the author's call.
      - {linters: [staticcheck], text: QF1001}

  settings:
    errcheck:
      exclude-functions:
        # For files that were only read, and for cleaning up. Writers check by hand.
        - (*os.File).Close
        - os.Remove

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-strings
        - name: errorf
        - name: file-length-limit
          arguments: [{max: 500}]
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: var-declaration
        - name: var-naming

    # The import rule: imports point down this list of layers, never up. A layer may
    # be imported by tests, by itself and by the layers above it, which its rule
    # names. So a package that no rule names stands below them all.
    depguard:
      rules:
        programs:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration}/**"]
          deny:
            - {pkg: github.com/tine/tine/cmd, desc: it is in a higher layer}
            - {pkg: github.com/tine/tine/examples, desc: it is in a higher layer}
            - {pkg: github.com/tine/tine/integration, desc: it is in a higher layer}
        app:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,trident/app}/**"]
          deny:
            - {pkg: github.com/tine/tine/trident/app, desc: it is in a higher layer}
        stores:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,trident/app,internal/stores}/**"]
          deny:
            - {pkg: github.com/tine/tine/internal/stores, desc: it is in a higher layer}
        trident:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident}/**"]
          deny:
            - {pkg: github.com/tine/tine/trident, desc: it is in a higher layer}
        connect:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect}/**"]
          deny:
            - {pkg: github.com/tine/tine/connect, desc: it is in a higher layer}
        engine:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard}/**"]
          deny:
            - {pkg: github.com/tine/tine/internal/engine, desc: it is in a higher layer}
            - {pkg: github.com/tine/tine/internal/dashboard, desc: it is in a higher layer}
        operator:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard,internal/operator}/**"]
          deny:
            - {pkg: github.com/tine/tine/internal/operator, desc: it is in a higher layer}
        drpc:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard,internal/operator,drpc}/**"]
          deny:
            - {pkg: github.com/tine/tine/drpc, desc: it is in a higher layer}
        ops:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard,internal/operator,drpc,ops}/**"]
          deny:
            - {pkg: github.com/tine/tine/ops, desc: it is in a higher layer}
        planner:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard,internal/operator,drpc,ops,planner}/**"]
          deny:
            - {pkg: github.com/tine/tine/planner, desc: it is in a higher layer}
        coordinator:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard,internal/operator,drpc,ops,planner,coordinator}/**"]
          deny:
            - {pkg: github.com/tine/tine/coordinator, desc: it is in a higher layer}
        state:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard,internal/operator,drpc,ops,planner,coordinator,state}/**"]
          deny:
            - {pkg: github.com/tine/tine/state, desc: it is in a higher layer}
        storm:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard,internal/operator,drpc,ops,planner,coordinator,state,storm}/**"]
          deny:
            - {pkg: github.com/tine/tine/storm, desc: it is in a higher layer}
        query:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard,internal/operator,drpc,ops,planner,coordinator,state,storm,internal/text,query}/**"]
          deny:
            - {pkg: github.com/tine/tine/query, desc: it is in a higher layer}
            - {pkg: github.com/tine/tine/internal/text, desc: it is in a higher layer}
        batch:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,internal/stores,trident,connect,internal/engine,internal/dashboard,internal/operator,drpc,ops,planner,coordinator,state,storm,internal/text,query,internal/redisconn,internal/tasks,batch}/**"]
          deny:
            - {pkg: github.com/tine/tine/batch, desc: it is in a higher layer}
