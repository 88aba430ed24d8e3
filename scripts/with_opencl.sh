#!/bin/sh
# Runs a command with the OpenCL driver that `make .cache/opencl/installed` installs: Intel's, for
# CPUs. It needs a newer libstdc++ than the system may have.
set -eu
prefix=$(cd "$(dirname "$0")/../.cache/opencl" && pwd)
export OCL_ICD_VENDORS="$prefix/etc/OpenCL/vendors"
export LD_PRELOAD="$prefix/lib/libstdc++.so.6${LD_PRELOAD:+:$LD_PRELOAD}"
exec "$@"
