# execd's own faults, as classes, since fuzzing a live one finds new instances of each. The shim copies none.
format: 1
entries:
  - name: execd-accepts-invalid
    target: execd
    reason: >
      Only a search and a start's `command_id` check their input. Elsewhere an unknown field is ignored, a value of
      the wrong type counts as absent, and a number out of range is clamped.
    proof: process.exec/unknown-field
    signs:
      - &lenient
        operations:
          - process.[!s]*
          - process.stdin
          - shell.*
          - entrypoint.*
          - file.[!sw]*
          - file.stat
          - file.write_chunk
          - "*Upload*"
          - uploadFile
          - downloadFile
        check: accepts-invalid
        pointer: /*/**
        value: {}
      - <<: *lenient
        operations: [process.start]
        when: {/request/args/command_id: {type: string, pattern: '^([A-Za-z0-9._:-]{1,128}|\(absent\))$'}}
      # Text that is not hex has an entry of its own.
      - <<: *lenient
        operations: [file.write]
        value: {anyOf: [{not: {type: string}}, {enum: ["", (absent)]}]}
      - {<<: *lenient, operations: [file.write], pointer: /args/binary}
      - {<<: *lenient, operations: [file.write], pointer: /args}
      - {<<: *lenient, operations: [file.write], expected: (absent)}
      - {operations: ["*"], check: accepts-invalid, pointer: /header/*, value: {}}
      - {operations: [file.search], check: accepts-invalid, pointer: /*, value: {}}
      - {operations: [file.search], check: accepts-invalid, pointer: /args/*, value: {}, expected: (absent)}

  - name: execd-extra-actions
    target: execd
    reason: Actions that are not in the contract work, such as `ping`, `exec` and the `cmd_*`, `fs_*` and `bash_*` families.
    proof: alias/ping
    signs:
      - operations: [invoke]
        check: accepts-invalid
        pointer: /action
        value: {type: string, pattern: "^(ping|noop|exec|(cmd|fs|bash)[._][a-z_.]+)$"}

  - name: execd-loses-bad-hex
    target: execd
    reason: A binary write drops the pairs that are not hex, and an odd last digit, and answers 200.
    proof: file.write/hex-odd-length
    signs:
      - operations: [file.write]
        check: accepts-invalid
        pointer: /args/data
        value: {type: string}
        when: {/request/args/binary: true}

  - name: execd-panics-on-timeouts
    target: execd
    reason: A huge timeout, or a negative wait, is a 500. After a start with one, every start, get and list is too.
    proof: process.exec/timeout-1e19
    signs:
      - operations: [process.*, entrypoint.poll]
        check: server-error
        pointer: ""
        value: 500
        when:
          /request/args:
            anyOf:
              - {required: [timeout], properties: {timeout: &extreme {type: number, not: {minimum: 0, maximum: 1.0e+18}}}}
              - {required: [wait_timeout], properties: {wait_timeout: *extreme}}

  - name: execd-panics-on-hex
    target: execd
    reason: A chunk whose hex is not ASCII can be a 500.
    proof: file.write_chunk/hex-non-ascii
    signs:
      - operations: [file.write_chunk]
        check: server-error
        pointer: ""
        value: 500
        when: {/request/args/data: {type: string, pattern: '[^\x00-\x7f]'}}

  - name: execd-drops-connections
    target: execd
    reason: When an upload or a download meets a filesystem error, the connection closes with no answer.
    proof: upload/onto-directory
    signs:
      - &dropped
        operations: [uploadFile, getUploadStatus, commitUpload, downloadFile]
        check: dropped
        pointer: ""
        value: a closed connection
        when: {/reference/status: {enum: [400, (absent)]}}
      # What a gateway makes of it.
      - {<<: *dropped, check: server-error, value: 502}

  - name: execd-expired-is-200
    target: execd
    reason: Get, poll and wait answer 200 for an expired command, outside the result schema. The contract says 410.
    proof: process.get/expired
    signs:
      - operations: [process.get, process.poll, process.wait]
        check: schema
        pointer: /*
        value: {}
        when: {/answer/json/status: EXPIRED}

  - name: execd-tar-content-type
    target: execd
    reason: A tar download is `application/x-tar`, which the contract does not declare.
    proof: download/tar
    signs:
      - {operations: [downloadFile], check: content-type, pointer: "", value: application/x-tar}

  - name: execd-empty-tar
    target: execd
    reason: A tar download of a directory that cannot be read is 200 with an empty body.
    proof: download/tar-denied
    signs:
      - operations: [downloadFile]
        check: schema
        pointer: ""
        value: ""
        when: {/request/args/type: tar}

  - name: execd-replays-by-id-alone
    target: execd
    reason: A request id that is used again for another request gets the first one's answer, and nothing runs.
    proof: replay/different-args
    signs:
      - {operations: ["*.*"], check: request-id, pointer: "", value: the first answer}

  - name: execd-refuses-whole-floats
    target: execd
    reason: An integer written as 20.0 is valid. A search refuses it, and other actions take it as absent.
    proof: file.search/depth-float
    signs:
      - &float
        operations: [file.search, file.list, file.read_chunk, file.write_chunk]
        check: status
        pointer: ""
        value: {enum: [200, 400]}
        when: {/request/whole_floats: {minItems: 1}}
      - {<<: *float, operations: [file.list, file.read_chunk, file.write_chunk], check: value, pointer: /**, value: {}}
      - {<<: *float, operations: [file.search], check: value, pointer: /error_code, value: INVALID_ARGUMENT}

  - name: execd-refuses-chunked-invoke
    target: execd
    reason: An invoke whose body is chunked fails as bad JSON.
    proof: invoke/chunked-body
    signs:
      - {operations: ["*.*"], check: status, pointer: "", value: 400, when: {/request/chunked: true}}

  - name: execd-leaks-its-token
    target: execd
    reason: Commands inherit the variable that holds execd's token.
    proof: process.exec/token-variable-inherited
    signs:
      - operations: [process.exec]
        check: value
        pointer: /stdout
        value: {type: string}
        when: {/request/args/cmd: {type: string, pattern: EXECD_HTTP_}}
