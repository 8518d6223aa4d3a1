name: okstra review
description: Has AI coding agents review a pull request and check each other, tests what they find, and posts what holds.
branding: {icon: check-circle, color: green}

inputs:
  anthropic-api-key:
    description: The key for claude.
  openai-api-key:
    description: The key for codex.
  gemini-api-key:
    description: The key for gemini.
  workers:
    description: The roster, such as claude:opus,codex. By default, a worker for each key.
  fail-on:
    description: Fail the job for an open finding at or above this severity, and for a review that is incomplete or skipped.
  arguments:
    description: More flags for `okstra review`. Quotes group words, and nothing is expanded.
  post:
    description: With false, the review goes only to the job's summary.
    default: "true"
  pull-request:
    description: Its number.
    default: ${{ github.event.pull_request.number }}
  github-token:
    description: Reads the pull request, and posts the review. No worker gets it.
    default: ${{ github.token }}
  review-token:
    description: A token of the same account that only reads. With it, github-token is given to the posting step alone.

outputs:
  verdict:
    description: approve, hold, reject or incomplete. Empty if nothing was reviewed.
    value: ${{ steps.review.outputs.verdict }}
  sarif:
    description: The path of the findings as SARIF.
    value: ${{ steps.review.outputs.sarif }}

# Inputs reach the scripts only as variables, so that none can be read as shell.
runs:
  using: composite
  steps:
    - name: Check the inputs
      id: plan
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/plan"'
      env:
        KEY_OF_CLAUDE: ${{ inputs.anthropic-api-key }}
        KEY_OF_CODEX: ${{ inputs.openai-api-key }}
        KEY_OF_GEMINI: ${{ inputs.gemini-api-key }}
        WORKERS: ${{ inputs.workers }}
        FAIL_ON: ${{ inputs.fail-on }}
        POST: ${{ inputs.post }}
        PULL_REQUEST: ${{ inputs.pull-request }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}

    - name: Install okstra and the agents
      if: steps.plan.outputs.review == 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install"'
      env:
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
        ACTION_REF: ${{ github.action_ref }}
        PACKAGES: ${{ steps.plan.outputs.packages }}

    - name: Allow the sandboxes
      if: steps.plan.outputs.review == 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/allow-sandboxes"'

    - name: Review
      id: review
      if: steps.plan.outputs.review == 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/review"'
      env:
        KEY_OF_CLAUDE: ${{ inputs.anthropic-api-key }}
        KEY_OF_CODEX: ${{ inputs.openai-api-key }}
        KEY_OF_GEMINI: ${{ inputs.gemini-api-key }}
        WORKERS: ${{ inputs.workers }}
        FAIL_ON: ${{ inputs.fail-on }}
        ARGUMENTS: ${{ inputs.arguments }}
        PULL_REQUEST: ${{ inputs.pull-request }}
        GH_TOKEN: ${{ inputs.review-token || inputs.github-token }}

    - name: Post
      if: steps.plan.outputs.post == 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/post"'
      env:
        PULL_REQUEST: ${{ inputs.pull-request }}
        GH_TOKEN: ${{ inputs.github-token }}

    - name: Apply fail-on
      if: steps.review.outputs.status == '4'
      shell: bash
      run: echo "::error::The verdict of the review is $VERDICT. See the summary of this job." && exit 1
      env:
        VERDICT: ${{ steps.review.outputs.verdict }}
