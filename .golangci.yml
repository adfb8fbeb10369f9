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

    # The import rule: imports point down the table of packages in docs/architecture.md. Tests may import anything.
    depguard:
      rules:
        # Each part of the engine lists all that it may import of this module.
        rpc:
          files: ["${config-path}/internal/rpc/**", "!$test"]
          list-mode: lax
          deny: &module [{pkg: github.com/tine/tine/, desc: it is not among what this package may import}]
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/query
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/cache
            - github.com/tine/tine/internal/cluster
            - github.com/tine/tine/internal/engine
            - github.com/tine/tine/internal/history
            - github.com/tine/tine/internal/inbox
            - github.com/tine/tine/internal/inboxrow
            - github.com/tine/tine/internal/leader
            - github.com/tine/tine/internal/maintenance
            - github.com/tine/tine/internal/monitor
            - github.com/tine/tine/internal/operator
            - github.com/tine/tine/internal/reads
            - github.com/tine/tine/internal/rpc
            - github.com/tine/tine/internal/tasks
            - github.com/tine/tine/internal/wait
            - github.com/tine/tine/internal/worker
        engine:
          files: ["${config-path}/internal/engine/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/query
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/cluster
            - github.com/tine/tine/internal/leader
            - github.com/tine/tine/internal/maintenance
            - github.com/tine/tine/internal/monitor
            - github.com/tine/tine/internal/program
            - github.com/tine/tine/internal/reads
            - github.com/tine/tine/internal/retry
            - github.com/tine/tine/internal/wait
            - github.com/tine/tine/internal/worker
        leader:
          files: ["${config-path}/internal/leader/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/coordinator
            - github.com/tine/tine/query
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/backfill
            - github.com/tine/tine/internal/cluster
            - github.com/tine/tine/internal/delivery
            - github.com/tine/tine/internal/eventtime
            - github.com/tine/tine/internal/history
            - github.com/tine/tine/internal/inbox
            - github.com/tine/tine/internal/inboxrow
            - github.com/tine/tine/internal/journal
            - github.com/tine/tine/internal/maintenance
            - github.com/tine/tine/internal/monitor
            - github.com/tine/tine/internal/operator
            - github.com/tine/tine/internal/program
            - github.com/tine/tine/internal/reads
            - github.com/tine/tine/internal/tasks
            - github.com/tine/tine/internal/wait
            - github.com/tine/tine/internal/worker
        worker:
          files: ["${config-path}/internal/worker/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/backfill
            - github.com/tine/tine/internal/cache
            - github.com/tine/tine/internal/cluster
            - github.com/tine/tine/internal/eventtime
            - github.com/tine/tine/internal/history
            - github.com/tine/tine/internal/journal
            - github.com/tine/tine/internal/maintenance
            - github.com/tine/tine/internal/monitor
            - github.com/tine/tine/internal/operator
            - github.com/tine/tine/internal/panics
            - github.com/tine/tine/internal/program
            - github.com/tine/tine/internal/reads
            - github.com/tine/tine/internal/shell
            - github.com/tine/tine/internal/tasks
            - github.com/tine/tine/internal/wait
        delivery:
          files: ["${config-path}/internal/delivery/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/history
            - github.com/tine/tine/internal/journal
            - github.com/tine/tine/internal/operator
            - github.com/tine/tine/internal/panics
            - github.com/tine/tine/internal/program
            - github.com/tine/tine/internal/retry
            - github.com/tine/tine/internal/tasks
            - github.com/tine/tine/internal/wait
        reads:
          files: ["${config-path}/internal/reads/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/query
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/backfill
            - github.com/tine/tine/internal/cache
            - github.com/tine/tine/internal/cluster
            - github.com/tine/tine/internal/journal
            - github.com/tine/tine/internal/operator
            - github.com/tine/tine/internal/program
            - github.com/tine/tine/internal/retry
            - github.com/tine/tine/internal/wait
        monitor:
          files: ["${config-path}/internal/monitor/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/coordinator
            - github.com/tine/tine/query
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/cache
            - github.com/tine/tine/internal/cluster
            - github.com/tine/tine/internal/fileid
            - github.com/tine/tine/internal/operator
            - github.com/tine/tine/internal/program
            - github.com/tine/tine/internal/tasks
            - github.com/tine/tine/internal/text
            - github.com/tine/tine/internal/wait
        program:
          files: ["${config-path}/internal/program/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/planner
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/backfill
            - github.com/tine/tine/internal/cluster
            - github.com/tine/tine/internal/codec
            - github.com/tine/tine/internal/eventtime
            - github.com/tine/tine/internal/graph
            - github.com/tine/tine/internal/inbox
            - github.com/tine/tine/internal/operator
            - github.com/tine/tine/internal/panics
            - github.com/tine/tine/internal/tasks
        cluster:
          files: ["${config-path}/internal/cluster/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/query
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/certs
            - github.com/tine/tine/internal/cluster
            - github.com/tine/tine/internal/retry
            - github.com/tine/tine/internal/text
            - github.com/tine/tine/internal/wait
        operator:
          files: ["${config-path}/internal/operator/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/ops
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/backfill
            - github.com/tine/tine/internal/cache
            - github.com/tine/tine/internal/codec
            - github.com/tine/tine/internal/eventtime
            - github.com/tine/tine/internal/graph
            - github.com/tine/tine/internal/keymap
            - github.com/tine/tine/internal/paged
            - github.com/tine/tine/internal/panics
            - github.com/tine/tine/internal/prefix
            - github.com/tine/tine/internal/retry
            - github.com/tine/tine/internal/tasks
            - github.com/tine/tine/internal/wait
        maintenance:
          files: ["${config-path}/internal/maintenance/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/query
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/codec
            - github.com/tine/tine/internal/journal
            - github.com/tine/tine/internal/operator
            - github.com/tine/tine/internal/paged
            - github.com/tine/tine/internal/panics
            - github.com/tine/tine/internal/program
        backfill:
          files: ["${config-path}/internal/backfill/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/state
        eventtime:
          files: ["${config-path}/internal/eventtime/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/coordinator
            - github.com/tine/tine/ops
            - github.com/tine/tine/query
            - github.com/tine/tine/state
        planner:
          files: ["${config-path}/{planner,internal/graph}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/internal/graph
            - github.com/tine/tine/internal/tasks
        coordinator:
          files: ["${config-path}/coordinator/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/retry
        storage:
          files: ["${config-path}/internal/{cache,inbox,journal}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/query
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/history
            - github.com/tine/tine/internal/inboxrow
            - github.com/tine/tine/internal/keymap
            - github.com/tine/tine/internal/wait
        state:
          files: ["${config-path}/state/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/state
            - github.com/tine/tine/internal/codec
            - github.com/tine/tine/internal/history
            - github.com/tine/tine/internal/inboxrow
            - github.com/tine/tine/internal/keymap
            - github.com/tine/tine/internal/paged
            - github.com/tine/tine/internal/redisconn
            - github.com/tine/tine/internal/retry
            - github.com/tine/tine/internal/text
            - github.com/tine/tine/internal/wait
            - github.com/tine/tine/internal/wait
        storm:
          files: ["${config-path}/{storm,internal/tasks}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/storm
            - github.com/tine/tine/internal/callsite
            - github.com/tine/tine/internal/codec
            - github.com/tine/tine/internal/jsonrecord
            - github.com/tine/tine/internal/panics
            - github.com/tine/tine/internal/prefix
            - github.com/tine/tine/internal/retry
            - github.com/tine/tine/internal/tasks
            - github.com/tine/tine/internal/text
            - github.com/tine/tine/internal/wait

        # The other packages stand in layers. A rule names those that may import a layer.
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
            - {pkg: github.com/tine/tine/internal/dashboard, desc: it is in a higher layer}
        stores:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,trident/app,internal/stores}/**"]
          deny:
            - {pkg: github.com/tine/tine/internal/stores, desc: it is in a higher layer}
        trident:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,trident,connect/connecttest,internal/rpc}/**"]
          deny:
            - {pkg: github.com/tine/tine/trident, desc: it is in a higher layer}
            - {pkg: github.com/tine/tine/internal/engine, desc: it is in a higher layer}
        connect:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,trident,connect,internal/stores}/**"]
          deny:
            - {pkg: github.com/tine/tine/connect, desc: it is in a higher layer}
        drpc:
          files: ["$all", "!$test", "!${config-path}/{cmd,examples,integration,trident,drpc,internal/dashboard}/**"]
          deny:
            - {pkg: github.com/tine/tine/drpc, desc: it is in a higher layer}
        vocabulary:
          files: ["${config-path}/{batch,ops,query}/**", "${config-path}/internal/{codec,history,inboxrow,keymap,paged,panics,prefix,retry,text,wait}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - github.com/tine/tine/batch
            - github.com/tine/tine/query
            - github.com/tine/tine/internal/codec
            - github.com/tine/tine/internal/history
            - github.com/tine/tine/internal/jsonrecord
            - github.com/tine/tine/internal/keymap
            - github.com/tine/tine/internal/panics
            - github.com/tine/tine/internal/prefix
