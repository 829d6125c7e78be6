# The deliberate choices of the py dialect.
format: 1
entries:
  - name: failure-is-200
    target: py
    reason: >
      A failed read, write, list or search is 200 with `error`, in that action's result shape. A search root
      that is not a directory gives an empty result, and any other failure is FILESYSTEM_ERROR. execd answers 400.
    proof: file.read/missing-parent
    signs:
      - operations: [file.read, file.write, file.list, file.search]
        check: status
        pointer: ""
        value: 200
        expected: 400
        when:
          /answer/json/error: {type: string, minLength: 1, not: {const: (absent)}}
          /reference/json/error_code: {not: {const: INVALID_ARGUMENT}}
      - {operations: [file.list], check: value, pointer: /error_code, value: (absent)}
      - operations: [file.search]
        check: value
        pointer: /error_code
        value: FILESYSTEM_ERROR
        expected: PERMISSION_DENIED
      - operations: [file.search]
        check: status
        pointer: ""
        value: 200
        expected: 400
        when:
          /reference/json/error_code: NOT_A_DIRECTORY
          /answer/json: {const: {entries: [], scanned_entries: 0, error: null}}

  - name: env-replaces
    target: py
    reason: Exec's `envs` replace the environment's variables. execd merges them.
    proof: process.exec/envs-empty-keeps-base
    signs:
      - operations: [process.exec]
        check: value
        pointer: /stdout
        value: {type: string}
        when:
          /request/args:
            properties:
              cmd: &inherited {pattern: '\$\{?(BASE_VAR|HOME|PATH|LANG|TERM)\b|\b(print)?env\b'}
              command: *inherited
            anyOf:
              - {required: [envs], properties: {envs: {type: object}}}
              - {required: [env], properties: {env: {type: object}}, not: {required: [envs]}}

  - name: search-skips-directories
    target: py
    reason: Directories are not search results, and so do not count towards `max_results`. In execd they are.
    proof: file.search/pattern-directory
    signs:
      - operations: [file.search]
        check: value
        pointer: /entries/*
        value: (absent)
        expected: {type: object, properties: {type: {const: dir}}, required: [type]}
      - operations: [file.search]
        check: status
        pointer: ""
        value: 200
        expected: 429
        when:
          /reference/json/error: {type: string, pattern: max_results}

  - name: unreadable-skipped
    target: py
    reason: List and search pass over a subdirectory that they cannot read. execd answers 400.
    proof: file.search/child-denied-excluded
    signs:
      - operations: [file.list, file.search]
        check: status
        pointer: ""
        value: 200
        expected: 400
        when:
          /reference/json/error_code: PERMISSION_DENIED
          /answer/json/error: null

  - name: limits-clamped
    target: py
    reason: A depth or a search limit that is out of range is clamped. The contract makes it invalid.
    proof: file.search/depth-0
    signs:
      - {operations: [file.list, file.search], check: accepts-invalid, pointer: /args/depth, value: {type: integer}}
      - {operations: [file.search], check: accepts-invalid, pointer: /args/max_results, value: {type: integer}}
      - {operations: [file.search], check: accepts-invalid, pointer: /args/max_entries, value: {type: integer}}
      - {operations: [file.search], check: accepts-invalid, pointer: /args/timeout_ms, value: {type: integer}}

  - name: command-required
    target: py
    reason: Exec with no command, or an empty one, is 400. execd runs nothing and reports exit 0.
    proof: process.exec/empty-args
    signs:
      - operations: [process.exec]
        check: status
        pointer: ""
        value: 400
        expected: 200
        when:
          /request/args:
            if: {required: [cmd]}
            then: {properties: {cmd: {const: ""}}}
            else: {properties: {command: {const: ""}}}

  - name: argv-command
    target: py
    reason: Exec's command may be an array, which is run without a shell. The contract allows only a string.
    proof: process.exec/cmd-argv-array
    signs:
      - {operations: [process.exec], check: accepts-invalid, pointer: /args/cmd, value: {type: array}}
      - {operations: [process.exec], check: accepts-invalid, pointer: /args/command, value: {type: array}}

  - name: append-write
    target: py
    reason: "`file.write` takes `append`, which the contract does not have."
    proof: file.write/append-ignored
    signs:
      - {operations: [file.write], check: accepts-invalid, pointer: /args/append, value: {type: boolean}}

  - name: create-extensions
    target: py
    reason: Create takes `idle_timeout` and `proto:port`, and passes on `rootfs` and `mounts` whatever they hold.
    proof: divergence/create-extensions
    signs:
      - {operations: [createEnvironment], check: accepts-invalid, pointer: /idle_timeout, value: {type: integer, minimum: 0}}
      - operations: [createEnvironment]
        check: accepts-invalid
        pointer: /ports/*
        value: {type: string, pattern: "(?i)^(tcp|udp):[0-9]+$"}
      - {operations: [createEnvironment], check: accepts-invalid, pointer: /rootfs/*/**, value: {}}
      - {operations: [createEnvironment], check: accepts-invalid, pointer: /mounts/*/*/**, value: {}}

  - name: create-refusals
    target: py
    reason: >
      Create answers 400 with a hint to a top-level `user`, `extra_config.sandbox_type`, a string rootfs with
      mounts, an image with a rootfs, and a tunnel without an upstream. The contract allows them.
    proof: divergence/create-refusals
    signs:
      - operations: [createEnvironment]
        check: status
        pointer: ""
        value: 400
        expected: 200
        when:
          /request/json:
            anyOf:
              - {required: [user]}
              - {required: [extra_config], properties: {extra_config: {required: [sandbox_type]}}}
              - {required: [rootfs, mounts], properties: {rootfs: {type: string}}}
              - {required: [image, rootfs]}
              - {required: [tunnel], properties: {tunnel: {required: [enabled], properties: {enabled: {const: true}}}}}

  - name: lower-case-error-codes
    target: py
    reason: Management errors have codes such as `invalid` and `not_found`. Upstream's are INVALID_ARGUMENT and NOT_FOUND.
    proof: divergence/lower-case-error-codes
    signs:
      - {operations: ["*"], check: envelope, pointer: /error/code, value: invalid, expected: INVALID_ARGUMENT}
      - {operations: ["*"], check: envelope, pointer: /error/code, value: not_found, expected: NOT_FOUND}
      - {operations: ["*"], check: envelope, pointer: /error/code, value: conflict, expected: CONFLICT}
