# Sourced by the scripts beside it. Each need_* function installs what is missing on Debian 12, and sets the
# environment for it. Only Debian's packages go outside the cache folder.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache="${XDG_CACHE_HOME:-$HOME/.cache}/tilewright"
venv="$cache/venv"
opencl="$cache/opencl"
vulkan="$cache/vulkan"
machine="$(uname -m)"

step() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS" >&2; }

fail() {
  echo "error: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

need_packages() {
  if ! has apt-get; then
    echo "note: there is no apt-get, so the equivalents of these must be installed already: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  step "Installing ${missing[*]}"
  if ((EUID != 0)); then
    has sudo || fail "run this as root first: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq || echo "note: some package lists could not be updated" >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

build_packages=(cmake g++ gcc libcjson-dev libdlpack-dev libxxhash-dev libzip-dev llvm-19-dev ninja-build
  opencl-c-headers spirv-headers spirv-tools)
test_packages=(dpkg-dev file groff-base libcmocka-dev llvm-19-tools mlir-19-tools ocl-icd-libopencl1 pkgconf
  python3-dev)
# A driver without SPIR-V, a race checker, and the compilers for AMD's and Intel's GPUs.
test_packages+=(pocl-opencl-icd oclgrind clang-19 rocm-device-libs)
[[ $machine != x86_64 ]] || test_packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user intel-opencl-icd)
test_packages+=(libvulkan1 libdrm-dev)
test_packages+=(strace) # fails and interrupts system calls
lint_packages=(clang-format-14 clang-tidy-14)
bundle_packages=(libvulkan1 patchelf xz-utils)
wheel_packages=(dpkg-dev python3-dev)
sanitizer_packages=(clang-19 libclang-rt-19-dev libcmocka-dev)

# need_python REQUIREMENTS... A copy of each file in the environment records that it has been installed.
need_python() {
  if ! [[ -x $venv/bin/pip && -x $venv/bin/python ]]; then
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
      need_packages ca-certificates python3 python3-venv
    python3 -m venv --clear "$venv"
  fi
  export PATH="$venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1 ORT_DISABLE_TELEMETRY=1
  local file
  for file; do
    cmp -s "$file" "$venv/${file##*/}" && continue
    step "Installing $file into $venv"
    pip install -q -c scripts/requirements.txt -r "$file"
    cp "$file" "$venv/"
  done
}

# TOSA's reference model pins versions of NumPy and ml_dtypes, so it has an environment of its own.
need_tosa_tools() {
  local folder="$cache/tosa" version=2026.11.0
  if ! compgen -G "$folder/lib/python*/site-packages/tosa_tools-$version.dist-info" >/dev/null; then
    step "Installing tosa-tools into $folder"
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install -q --only-binary :all: "tosa-tools==$version" ||
      echo "note: tosa-tools could not be installed, so its tests will skip" >&2
  fi
  export PATH="$PATH:$folder/bin"
}

# The libraries that bench/libraries.py runs. They need older versions of some packages, so they are kept apart.
need_libraries() {
  local folder="${TILEWRIGHT_LIBRARIES:-$cache/libraries}" file=scripts/requirements-libraries.txt
  cmp -s "$file" "$folder/${file##*/}" && return
  step "Installing $file into $folder"
  [[ ! -e $folder/${file##*/} ]] || rm -rf "$folder"
  if pip install -q --no-deps --no-compile --upgrade --target "$folder" -r "$file"; then
    cp "$file" "$folder/"
  else
    echo "note: the libraries could not be installed, so their tests will skip" >&2
  fi
}

need_ptxas() {
  local folder
  has ptxas && return
  folder="${CUDA_HOME:-/usr/local/cuda}/bin"
  if [[ ! -x $folder/ptxas ]]; then
    folder="$cache/ptxas/nvidia/cu13/bin"
    [[ -x $folder/ptxas ]] || pip install -q --no-deps --upgrade --target "$cache/ptxas" nvidia-cuda-nvcc==13.0.88
  fi
  export PATH="$PATH:$folder"
}

# ONNX Runtime's C headers, against which the provider's own declarations are checked.
need_onnxruntime_headers() {
  export ONNXRUNTIME_ROOT="${ONNXRUNTIME_ROOT:-$cache/onnxruntime}"
  [[ ! -d $ONNXRUNTIME_ROOT ]] || return 0
  step "Installing ONNX Runtime's headers into $ONNXRUNTIME_ROOT"
  has micromamba &&
    micromamba create -q -y -p "$ONNXRUNTIME_ROOT" --no-deps --override-channels -c conda-forge onnxruntime-cpp=1.24 ||
    echo "note: they could not be installed with micromamba, so two tests will skip" >&2
}

install_opencl_from_conda() {
  has micromamba && rm -rf "$opencl" && micromamba create -q -y -p "$opencl" --override-channels -c conda-forge "$1"
}

install_opencl_from_wheel() {
  rm -rf "$opencl"
  pip install -q --ignore-installed --no-warn-script-location --prefix "$opencl" \
    intel-opencl-rt==2026.2.0 intel-cmplr-lib-rt==2026.2.0
  # The wheel's own entry names a folder of the machine that built it.
  mkdir -p "$opencl/etc/OpenCL/vendors"
  rm -f "$opencl"/etc/OpenCL/vendors/*.icd
  find "$opencl" -name libintelocl.so -print -quit >"$opencl/etc/OpenCL/vendors/intel.icd"
}

has_own_opencl() { compgen -G "$opencl/etc/OpenCL/vendors/*.icd" >/dev/null; }

# A driver from conda-forge needs that C++ library, even in a process that would load the system's first.
use_cxx_library_of() {
  [[ -e $1/lib/libstdc++.so.6 ]] || return 0
  mkdir -p "$1/cxx"
  [[ -L $1/cxx/libstdc++.so.6 ]] || ln -s ../lib/libstdc++.so.6 "$1/cxx/"
  export LD_LIBRARY_PATH="$1/cxx${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
}

use_own_opencl() {
  export OCL_ICD_VENDORS="$opencl/etc/OpenCL/vendors"
  use_cxx_library_of "$opencl"
}

# An OpenCL runtime that loads SPIR-V, which Debian's cannot. The caller's OCL_ICD_VENDORS is respected.
need_opencl() {
  [[ -z ${OCL_ICD_VENDORS:-} ]] || return 0
  if ! has_own_opencl; then
    step "Installing an OpenCL runtime into $opencl"
    if [[ $machine == x86_64 ]]; then
      install_opencl_from_conda intel-opencl-rt=2026.2 || install_opencl_from_wheel
    elif ! install_opencl_from_conda pocl-cpu; then
      echo "note: PoCL could not be installed with micromamba, so the OpenCL tests may skip" >&2
      return
    fi
  fi
  use_own_opencl
}

# Mesa's lavapipe, Khronos' validation layers, and headers and a spirv-val that know cooperative matrices.
# Debian's are too old for those. The caller's VK_DRIVER_FILES is respected.
need_vulkan() {
  local layer=VkLayer_khronos_validation
  if [[ ! -e $vulkan/layers/$layer.json ]]; then
    step "Installing a Vulkan driver into $vulkan"
    if ! { has micromamba && rm -rf "$vulkan" && micromamba create -q -y -p "$vulkan" --override-channels \
      -c conda-forge mesa-lavapipe=26.2 vulkan-validation-layers libvulkan-headers spirv-tools; }; then
      echo "note: lavapipe could not be installed with micromamba, so the Vulkan tests may skip" >&2
      return
    fi
    mkdir "$vulkan/layers"
    sed "s|\"lib$layer|\"$vulkan/lib/lib$layer|" "$vulkan/share/vulkan/explicit_layer.d/$layer.json" \
      >"$vulkan/layers/$layer.json"
  fi
  export VULKAN_SDK="$vulkan" VK_LAYER_PATH="$vulkan/layers"
  export VK_DRIVER_FILES="${VK_DRIVER_FILES:-$vulkan/share/vulkan/icd.d/lvp_icd.$machine.json}"
  use_cxx_library_of "$vulkan"
}

# Mesa's drivers for AMD's and Intel's GPUs, only to compile with. They are unpacked, and not installed.
need_gpu_drivers() {
  local folder="$cache/mesa" package
  if [[ $machine == x86_64 && ! -d $folder/usr ]] && has apt-get; then
    step "Unpacking Mesa's drivers into $folder"
    rm -rf "$folder" && mkdir -p "$folder/lists/partial"
    sed -n 's|^URIs: \(.*/debian\)/\?$|deb \1 bookworm-backports main|p' /etc/apt/sources.list.d/debian.sources |
      head -1 >"$folder/backports.list" || true
    local apt=(apt-get -qq -o "Dir::Etc::sourcelist=$folder/backports.list" -o Dir::Etc::sourceparts=-
      -o "Dir::State::lists=$folder/lists" -o "Dir::Cache=$folder")
    if (cd "$folder" && "${apt[@]}" update && "${apt[@]}" download {mesa-vulkan-drivers,libdrm2,libdrm-amdgpu1}/bookworm-backports); then
      for package in "$folder"/*.deb; do dpkg -x "$package" "$folder"; done
    else
      echo "note: Debian's backports could not be reached, so the tests with Mesa's drivers will skip" >&2
    fi
  fi
  export TILEWRIGHT_TEST_MESA="$folder/usr"
}

# build FOLDER [CMAKE_OPTION]...
build() {
  local folder=$1 generator=()
  shift
  step "Building in $folder"
  [[ -e $folder/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -B "$folder" "${generator[@]}" --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DTW_COMPILER=ON \
    -DTW_BACKEND_CPU=ON -DTW_BACKEND_PTX=ON -DTW_BACKEND_SPIRV=ON "$@" >/dev/null
  if [[ -t 1 ]]; then
    cmake --build "$folder" -j "$(nproc)"
  else
    cmake --build "$folder" -j "$(nproc)" | sed '/^\[[0-9/ %]*\] /d'
  fi
}

# Under ASan and UBSan, for tests and fuzzers alike. A finding must not exit with 1, as a refused input does.
build_sanitized() {
  CC=clang-19 build build/sanitized -DTW_TESTS=ON -DTW_SANITIZE=ON
  export ASAN_OPTIONS=exitcode=99:allocator_may_return_null=1 UBSAN_OPTIONS=exitcode=99:print_stacktrace=1
}
