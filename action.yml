name: helmhold check
description: Fails a change to manifests that would uninstall a Helm release or lose its data.
inputs:
  ref:
    description: The commit to compare with. By default, the branch that the change goes into, or the one before a push.
    default: ""
  paths:
    description: Report only on the releases that these paths have a say in, one to a line.
    default: ""
  fail-on:
    description: The severity that fails the job. It is critical, warning, info or never.
    default: critical
runs:
  using: composite
  steps:
    - name: Install helmhold
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/helmhold"
        "$RUNNER_TEMP/helmhold/bin/pip" install --quiet --no-deps -r "$GITHUB_ACTION_PATH/requirements.txt" "$GITHUB_ACTION_PATH"
    - name: Check the change
      shell: bash
      # Inputs go through the environment, so that a branch's name cannot become a command.
      env:
        REF: ${{ inputs.ref || github.base_ref && format('origin/{0}', github.base_ref) || github.event.merge_group.base_sha || github.event.before }}
        PATHS: ${{ inputs.paths }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: |
        # For the first push of a branch, GitHub gives zeros as the commit before.
        if [[ "$REF" =~ ^0*$ ]]; then
          echo "::error::This event has no commit to compare with. Set the input ref, such as origin/main."
          exit 2
        fi
        mapfile -t paths < <(grep . <<< "$PATHS")
        check() { "$RUNNER_TEMP/helmhold/bin/helmhold" check "--ref=$REF" "$@" -- "${paths[@]}"; }
        check --output markdown --fail-on never >> "$GITHUB_STEP_SUMMARY"
        check --output github "--fail-on=$FAIL_ON"
