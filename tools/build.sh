#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing, then builds the given targets, or all.
# CMAKE_OPTIONS adds options for CMake, and EXTRA_PACKAGES further packages.
set -euo pipefail
cd "$(dirname "$0")/.."

read -ra extra_packages <<<"${EXTRA_PACKAGES:-}"
read -ra cmake_options <<<"${CMAKE_OPTIONS:-}"
packages=(ccache cmake g++ ninja-build pkg-config libarchive-dev libcli11-dev libeigen3-dev libexif-dev
  libfmt-dev libgmock-dev libgtest-dev libhwy-dev libjpeg-dev libstb-dev libyaml-cpp-dev
  nlohmann-json3-dev zlib1g-dev "${extra_packages[@]}")

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
  [[ $status == installed* ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  echo "Installing the missing packages: ${missing[*]}"
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

# An existing build folder keeps the generator that it was made with.
CMAKE_GENERATOR=Ninja cmake -S . -B build "${cmake_options[@]}"
cmake --build build --parallel "$(nproc)" --target "${@:-all}"
