name: ADX contract drift
description: Fail a pull request that breaks an OpenAPI contract, with an annotation on the line of each change.

inputs:
  contract:
    description: The folder or the file that holds the contract.
    default: platform/api/openapi
  base-ref:
    description: The git ref of the old contract. By default, what the pull request or the push is based on.
    default: ""
  fail-on:
    description: The mildest class of change that fails. One of breaking, implementer, wording and never.
    default: breaking
  waivers:
    description: A YAML list of accepted changes, each with its id and a reason.
    default: ""
  working-directory:
    description: The checkout, from which the other paths start.
    default: .
  python:
    description: The command of Python 3.11 or newer.
    default: python3

# Inputs reach the scripts only through the environment, so that none is ever read as shell code.
runs:
  using: composite
  steps:
    - name: Install adx-conformance
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/adx-conformance"
        "$RUNNER_TEMP/adx-conformance/bin/pip" install --quiet --no-compile "$GITHUB_ACTION_PATH"

    - name: Find the old contract
      id: base
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GIVEN: ${{ inputs.base-ref }}
        OF_EVENT: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
      run: |
        ref=${GIVEN:-$OF_EVENT}
        if [[ -z $GIVEN && $GITHUB_EVENT_NAME == pull_request && $(git rev-parse HEAD) == "$GITHUB_SHA" ]]; then
          # This is GitHub's trial merge. Its first parent can be newer than the base that the event names.
          ref=$(git cat-file commit HEAD | awk '$1 == "parent" && !seen++ { print $2 }')
        fi
        if [[ $ref =~ ^0*$ ]]; then
          echo "::error::This event names no earlier commit. Give the input base-ref."
          exit 2
        fi
        if ! commit=$(git rev-parse --quiet --verify --end-of-options "$ref^{commit}"); then
          git fetch --quiet --no-tags --depth=1 --end-of-options origin "${ref#origin/}"
          commit=$(git rev-parse "FETCH_HEAD^{commit}")
        fi
        echo "commit=$commit" >>"$GITHUB_OUTPUT"

    - name: Compare the contracts
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ steps.base.outputs.commit }}
        CONTRACT: ${{ inputs.contract }}
        FAIL_ON: ${{ inputs.fail-on }}
        WAIVERS: ${{ inputs.waivers }}
      run: |
        drift=("$RUNNER_TEMP/adx-conformance/bin/adx-conformance" drift "--base-ref=$BASE" ${WAIVERS:+"--waivers=$WAIVERS"})
        "${drift[@]}" --format=markdown --fail-on=never -- "$CONTRACT" >>"$GITHUB_STEP_SUMMARY"
        "${drift[@]}" --format=github "--fail-on=$FAIL_ON" -- "$CONTRACT"
