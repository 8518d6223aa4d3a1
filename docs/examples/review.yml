name: Review
on:
  pull_request:
  workflow_dispatch:
    inputs:
      number: {description: A fork's pull request, required: true}
permissions:
  contents: read # With write, the threads of fixed findings are resolved. Give a review-token then.
  pull-requests: write
concurrency: okstra-${{ inputs.number || github.event.number }}
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: OWNER/okstra@VERSION
        with:
          pull-request: ${{ inputs.number || github.event.number }}
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
          openai-api-key: ${{ secrets.OPENAI_API_KEY }}
          arguments: --approve-setup
