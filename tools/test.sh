#!/usr/bin/env bash
# Builds everything and runs the tests. Arguments go to ctest.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/build.sh
# Verbose, so that tests which skip themselves are counted in the output.
ctest --test-dir build --verbose --no-tests=error "$@"
