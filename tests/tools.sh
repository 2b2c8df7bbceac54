# shellcheck shell=bash
# Sourced by the scripts that test with outside programs. Each `need_*` installs what is missing and puts it on PATH.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=$root/.tools
# shellcheck disable=SC2034
examples=${CARGO_TARGET_DIR:-$root/target}/debug

# need_debian PROGRAM PACKAGE
need_debian() {
    command -v "$1" >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends "$2"; } >&2
}

# need_conda PROGRAM PACKAGE
need_conda() {
    [ -x "$tools/$1/bin/$1" ] || micromamba create -y -q -p "$tools/$1" -c conda-forge "$2" >&2
    PATH=$tools/$1/bin:$PATH
}

# Debian keeps the server's programs off PATH. They refuse to run as root, who runs them as `postgres`.
need_postgres() {
    compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need_debian initdb postgresql
    local versions=(/usr/lib/postgresql/*/bin)
    PATH=${versions[-1]}:$PATH
}

# Node 22.19 or later, with the packages of package.json.
need_node() {
    local recent='const [major, minor] = process.versions.node.split("."); process.exit(+(major * 1000 + +minor < 22019))'
    node -e "$recent" 2>/dev/null || need_conda node 'nodejs>=22.19'
    local installed=$root/tests/node_modules/.installed
    if ! cmp -s "$root/tests/package-lock.json" "$installed"; then
        (cd "$root/tests" && npm ci --no-audit --no-fund --ignore-scripts --loglevel=error) >&2
        cp "$root/tests/package-lock.json" "$installed"
    fi
    PATH=$root/tests/node_modules/.bin:$PATH
}

# install_venv FOLDER REQUIREMENTS
install_venv() {
    if ! cmp -s "$2" "$1/.installed"; then
        python3 -m venv "$1"
        "$1/bin/pip" install -q -r "$2" >&2
        cp "$2" "$1/.installed"
    fi
}

# A virtual environment with the packages of requirements.txt.
need_python() {
    install_venv "$tools/python" "$root/tests/requirements.txt"
    PATH=$tools/python/bin:$PATH
}

# A Python with FastMCP, in $FASTMCP_PYTHON. It is kept apart so that it cannot decide the official SDK's version.
need_fastmcp() {
    install_venv "$tools/fastmcp" "$root/tests/interop/fastmcp-requirements.txt"
    export FASTMCP_PYTHON=$tools/fastmcp/bin/python
}

# The examples, in $examples. Building them as `cargo test --workspace` does reuses its work.
need_examples() {
    (cd "$root" && cargo test --quiet --locked --workspace --no-run)
}
