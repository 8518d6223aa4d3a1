# shellcheck shell=bash
# What the Action's scripts share. They run in the user's checkout, and on macOS under bash 3.2.
set -euo pipefail

fail() {
    echo "::error::$1"
    exit 1
}

# Aims gh at the workflow's own repository and host.
aim_gh() {
    export GH_HOST=${GITHUB_SERVER_URL#*://} GH_REPO=$GITHUB_REPOSITORY GH_ENTERPRISE_TOKEN=$GH_TOKEN
}

# as_text COMMAND...: the runner obeys lines of output such as `::add-mask::`, and a model's text may hold them.
as_text() {
    local word status=0
    word=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
    echo "::stop-commands::$word"
    "$@" 2>&1 || status=$?
    printf '\n::%s::\n' "$word"
    return "$status"
}
