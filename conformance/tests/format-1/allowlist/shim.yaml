# Where the shim departs from the contract in both dialects.
format: 1
entries:
  - name: empty-request-id
    target: py
    reason: An empty request id is no id, as in execd. The contract wants at least one character in the header.
    proof: replay/empty-header-hides-body
    signs:
      - {operations: [invoke], check: accepts-invalid, pointer: /header/X-ADX-Request-ID, value: ""}
      - {operations: [createEnvironment, deleteEnvironment], check: accepts-invalid, pointer: /header/X-Request-Id, value: ""}

  - name: client-create-fields
    target: py
    reason: Create accepts what the official client sends beyond the contract, and does not apply it.
    proof: divergence/client-create-fields
    signs:
      - {operations: [createEnvironment], check: accepts-invalid, pointer: /lifecycle, value: {type: string}}
      - {operations: [createEnvironment], check: accepts-invalid, pointer: /mounts/*/host_path, value: {type: string}}
      - {operations: [createEnvironment], check: accepts-invalid, pointer: /mounts/*/create_if_missing, value: {type: boolean}}
      - {operations: [createEnvironment], check: accepts-invalid, pointer: /mounts/*/create_options, value: {type: object}}
