#!/bin/sh
# Installs the Debian packages that building and testing need, if any is missing.
set -eu

packages="
  libmlir-22-dev mlir-22-tools llvm-22-dev llvm-22-tools
  clang-22 lld-22 clang-tidy-22 clang-format-22
  gcc binutils cmake ninja-build ccache libgtest-dev libgomp1 libzstd-dev libclang-rt-22-dev
  python3-dev python3-venv
  opencl-c-headers ocl-icd-libopencl1 spirv-headers spirv-tools
"
# The tests run AArch64 code under an emulator.
if [ "$(uname -m)" = x86_64 ]; then
  packages="$packages  qemu-user libstdc++-12-dev-arm64-cross libc6-dev-arm64-cross libgcc-12-dev-arm64-cross
"
fi

if ! command -v apt-get >/dev/null; then
  echo "Without apt-get, assuming that the equivalents of these are installed:$packages" >&2
  exit 0
fi

missing=
for package in $packages; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
  [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing$missing"
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
