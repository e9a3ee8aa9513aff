#!/bin/sh
# Installs the programs that the tests need and that are missing.
set -eu
cd "$(dirname "$0")/.."

# An S3 server, for --bodies. Debian has none.
if ! command -v weed >/dev/null && [ ! -x .cache/seaweedfs/bin/weed ]; then
    if command -v micromamba >/dev/null; then
        echo "Installing for the tests: seaweedfs" >&2
        micromamba create --yes --quiet --prefix "$PWD/.cache/seaweedfs" \
            --override-channels --channel conda-forge seaweedfs
    else
        echo "The tests of S3 will be skipped. They need SeaweedFS, or micromamba to get it." >&2
    fi
fi

missing=""
[ -f /usr/share/doc/python3/html/index.html ] || missing="$missing python3-doc"
command -v node >/dev/null || missing="$missing nodejs"
command -v npm >/dev/null || missing="$missing npm"
command -v chromium >/dev/null || missing="$missing chromium"
command -v xvfb-run >/dev/null && command -v xauth >/dev/null || missing="$missing xvfb xauth"
command -v ip >/dev/null || missing="$missing iproute2"
command -v certutil >/dev/null || missing="$missing libnss3-tools"
command -v initdb >/dev/null || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 ||
    missing="$missing postgresql"
[ -n "$missing" ] || exit 0

if ! command -v apt-get >/dev/null; then
    echo "The tests need what these Debian packages hold:$missing. Install that by hand." >&2
    exit 1
fi

sudo=""
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing for the tests:$missing" >&2
$sudo apt-get update --quiet
# Slim images tell dpkg to drop /usr/share/doc, which is where the documentation site lives.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet --no-install-recommends \
    -o 'Dpkg::Options::=--path-include=/usr/share/doc/python3*' $missing
