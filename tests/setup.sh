#!/bin/sh
# Installs the system packages that the tests need and that are missing.
set -eu

missing=""
[ -f /usr/share/doc/python3/html/index.html ] || missing="$missing python3-doc"
command -v node >/dev/null || missing="$missing nodejs"
command -v npm >/dev/null || missing="$missing npm"
command -v chromium >/dev/null || missing="$missing chromium"
command -v ip >/dev/null || missing="$missing iproute2"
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
