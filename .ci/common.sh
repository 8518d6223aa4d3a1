# shellcheck shell=bash
# What every CI script starts with. It moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH=$PATH:/usr/sbin:/sbin

# Tools are kept outside the checkout, so that a clean one finds them installed. Tests reach them through the link.
TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/okstra-ci
mkdir -p "$TOOLS" target
[[ -L target/tools ]] || rm -rf target/tools
ln -sfn "$TOOLS" target/tools

# need PROGRAM [PACKAGE...]: installs Debian's packages, by default the one of that name, unless PROGRAM is on PATH.
need() {
    command -v "$1" >/dev/null && return
    (($# == 1)) || shift
    apt-get update -qq && apt-get install -y -qq "$@"
}

# npm_tools PACKAGE_JSON FOLDER: installs what the file pins, unless the folder has it.
npm_tools() {
    need npm nodejs npm
    cmp -s "$1" "$2/installed.json" && return
    mkdir -p "$2"
    cp "$1" "$2/package.json"
    npm install --prefix "$2" --no-audit --no-fund --loglevel=error
    cp "$1" "$2/installed.json"
}

# require_ignored_tests FILTER...: fails if a filter matches no ignored test, as it would once a test is renamed.
require_ignored_tests() {
    local listed filter
    listed=$(cargo test --quiet --locked --test e2e -- --ignored --list)
    for filter; do
        grep -qF -- "$filter" <<<"$listed" || { echo "No ignored test matches \`$filter\`." >&2; return 1; }
    done
}

# ignored_tests FILTER... [-- OPTION...]: runs the ignored end-to-end tests whose names hold one of the filters.
ignored_tests() {
    local filters=()
    while (($# > 0)) && [[ $1 != -- ]]; do filters+=("$1") && shift; done
    require_ignored_tests "${filters[@]}"
    cargo test --locked --test e2e -- --ignored "${filters[@]}" "${@:2}"
}

# ignored_tests_on_loopback FILTER...: the same where only loopback exists, and where every process ends with the tests.
ignored_tests_on_loopback() {
    need ip iproute2
    local suite=${OKSTRA_TEST_SUITE:-$(cargo test --locked --no-run --message-format=json |
        sed -n 's|.*"executable":"\([^"]*/e2e-[^"]*\)".*|\1|p')}
    require_ignored_tests "$@"
    unshare --map-root-user --net --pid --fork --mount-proc --kill-child \
        bash -c 'ip link set lo up && "$@"; exit' - "$suite" --ignored "$@"
}

# timed NAME COMMAND...: runs the command, and prints how long it took.
timed() {
    local began=$SECONDS
    echo "== $1"
    "${@:2}"
    echo "== $1 took $((SECONDS - began)) s"
}
