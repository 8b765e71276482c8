# shellcheck shell=bash
# What the scripts in this folder share. They all work in the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(g++ cmake ninja-build ccache libeigen3-dev libboost-dev libcli11-dev
  nlohmann-json3-dev libfmt-dev libbenchmark-dev)
test_packages=(libgtest-dev libgmock-dev librapidcheck-dev git python3-dev
  python3-venv chromium chromium-driver)

install_missing() {
  local package missing=() root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is no Debian or Ubuntu. Going on as if these were installed: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || root=(sudo)
  "${root[@]}" apt-get update -qq
  "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]}" >/dev/null
}

# The CUDA Toolkit's installer does not put nvcc on the path.
if ! command -v nvcc >/dev/null && [[ -x /usr/local/cuda/bin/nvcc ]]; then
  PATH=$PATH:/usr/local/cuda/bin
fi
CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# The wheel would otherwise take the name that Python was built with, and miss in ccache.
export CMAKE_BUILD_PARALLEL_LEVEL CC=${CC:-cc} CXX=${CXX:-c++}
