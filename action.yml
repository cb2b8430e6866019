name: kubetrial
description: Tests a build of the Azure cloud provider in kubetrial's lab, or sums up such runs

inputs:
  ccm:
    description: The cloud-controller-manager to test, as a file, an image or a release
  args:
    description: Further arguments for `kubetrial run`, such as --shard 1/3
  artifacts:
    description: Where the run's files, or the merged reports, go
    default: artifacts
  base:
    description: To sum up, the folder that holds the shards of the run to compare with
  change:
    description: To sum up, the folder that holds the shards of the change's run
  release-url:
    description: Where kubetrial's archive is. By default, the release whose tag names this action

runs:
  using: composite
  steps:
    - name: Install kubetrial
      shell: bash
      env:
        URL: ${{ inputs.release-url }}
        RELEASE: ${{ github.action_repository }}/releases/download/${{ github.action_ref }}
      run: |
        "$GITHUB_ACTION_PATH/scripts/install" "${URL:-$GITHUB_SERVER_URL/$RELEASE}" "$RUNNER_TEMP/kubetrial"
        echo "$RUNNER_TEMP/kubetrial" >>"$GITHUB_PATH"
    - name: Run the specs
      if: inputs.ccm != ''
      shell: bash
      env:
        CCM: ${{ inputs.ccm }}
        ARGS: ${{ inputs.args }}
        ARTIFACTS: ${{ inputs.artifacts }}
      run: |
        # A downloaded artifact has lost its permissions.
        if [ -f "$CCM" ]; then chmod +x "$CCM"; fi
        read -ra args <<<"$ARGS"
        kubetrial run --ccm "$CCM" "${args[@]}"
    - name: Sum up
      if: inputs.change != ''
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        CHANGE: ${{ inputs.change }}
        OUT: ${{ inputs.artifacts }}
      run: |
        "$GITHUB_ACTION_PATH/scripts/summarize" "$BASE" "$CHANGE" "$OUT" >>"$GITHUB_STEP_SUMMARY"
