- id: adx-drift
  name: The contract breaks no client
  description: Compare an OpenAPI contract with its last commit, and fail on a breaking change.
  language: python
  entry: adx-conformance drift --base-ref HEAD --fail-on breaking
  args: [platform/api/openapi]
  pass_filenames: false
  # A commit that only deletes a file of the contract names no file, and must be checked too.
  always_run: true
  stages: [pre-commit]
