# Where the py dialect is known to differ from the contract or from execd.
format: 1
entries:
  - name: permissions-null
    target: py
    reason: List and search entries have `permissions` null. The contract requires an octal string.
    proof: divergence/permissions-null
    signs:
      - {operations: [file.list, file.search], check: schema, pointer: /entries/*/permissions, value: null}

  - name: no-exit-signal
    target: py
    reason: Exec has no `exit_signal`, and death by signal N is `exit_code` -N. execd gives -1 and the signal.
    proof: divergence/no-exit-signal
    signs:
      - {operations: [process.exec], check: value, pointer: /exit_signal, value: (absent)}
      - operations: [process.exec]
        check: value
        pointer: /exit_code
        value: {negative_of: /reference/json/exit_signal}
        expected: -1

  - name: no-408
    target: py
    reason: A search validates `timeout_ms` and does not enforce it. execd answers 408.
    proof: divergence/no-408
    signs:
      - {operations: [file.search], check: status, pointer: "", value: 200, expected: 408}

  - name: max-entries-not-enforced
    target: py
    reason: A search validates `max_entries` and does not enforce it. execd answers 429.
    proof: divergence/max-entries-not-enforced
    signs:
      - operations: [file.search]
        check: status
        pointer: ""
        value: 200
        expected: 429
        when:
          /request/args/max_entries: {type: number}
          /answer/json/scanned_entries: {above: /request/args/max_entries}
