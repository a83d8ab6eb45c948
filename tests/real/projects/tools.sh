#!/bin/sh
# Installs the package managers, task runners and build tools that this group drives, into the folder $1.
set -eu
micromamba create -q -y -p "$1/conda" --override-channels -c conda-forge gradle=9 cmake make uv mise pnpm
python3 -m venv "$1/python"
"$1/python/bin/pip" install -q --upgrade poetry pdm hatch tox nox django pytest pytest-cov ruff flake8 setuptools cython

# RSpec, and a Maven repository that needs no network, come from Debian.
wanted="ruby ruby-rspec ruby-minitest ruby-test-unit bundler rake maven default-jdk-headless junit4 gcc libc6-dev
    libsurefire-java libmaven-compiler-plugin-java libmaven-resources-plugin-java libmaven-bundle-plugin-java"
# shellcheck disable=SC2086
dpkg -s $wanted >/dev/null 2>&1 || {
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -q
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-upgrade -o DPkg::Lock::Timeout=300 $wanted
}
