# What the set-up, test and CI scripts share. They run in the project's root, and build in
# $SYSTOLIX_BUILD or else in build.

build=${SYSTOLIX_BUILD:-build}
systolix=$build/bin/systolix

# Installs those of the named Debian packages that are missing.
install_packages() {
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    # One broken source of packages should not stop those that work.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

export SYSTOLIX_TOOLS=${SYSTOLIX_TOOLS:-${XDG_CACHE_HOME:-${HOME:-}/.cache}/systolix-vendor}

# Puts packages from conda-forge into folder $1 of the tools. An installation that was cut short
# starts again.
install_tool() {
    local prefix=$SYSTOLIX_TOOLS/$1 installer
    shift
    [[ $(cat "$prefix/.installed" 2>/dev/null) == "$*" ]] && return
    if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "error: $1 comes from conda-forge; install micromamba, mamba or conda" >&2
        exit 1
    fi
    echo "Installing $*"
    rm -rf "$prefix"
    "$installer" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
        "$@" >/dev/null
    echo "$*" >"$prefix/.installed"
}

# Configures with the given CMake options, installing what the build needs.
configure() {
    install_packages gcc libc6-dev cmake ninja-build pkg-config libisl-dev libgmp-dev \
        libxxhash-dev libjson-c-dev libdlpack-dev uthash-dev libcmocka-dev lowdown python3-dev
    install_packages clang-22 llvm-22-dev ocl-icd-opencl-dev ||
        echo "warning: without LLVM 22, the OpenCL driver is not built" >&2
    # A folder that is configured already keeps its generator.
    CMAKE_GENERATOR=Ninja cmake -B "$build" --log-level=WARNING "$@"
}

# Puts NVRTC for CUDA $1 in $build/lib, where the programs look first, from NVIDIA's wheel.
fetch_nvrtc() {
    local wheel="nvidia-cuda-nvrtc==13.0.*"
    (($1 >= 13)) || wheel=nvidia-cuda-nvrtc-cu$1
    echo "Fetching $wheel"
    install_packages python3-pip ca-certificates &&
        PIP_ROOT_USER_ACTION=ignore /usr/bin/python3 -m pip install --quiet --no-deps --upgrade \
            --only-binary :all: --target "$build/nvrtc-wheel" "$wheel" &&
        find "$build/nvrtc-wheel" \( -name 'libnvrtc.so.*' -o -name 'libnvrtc-builtins.so.*' \) \
            -exec mv {} "$build/lib/" \; &&
        rm -r "$build/nvrtc-wheel"
}

# The major version of CUDA that the NVIDIA driver supports; nothing if there is no driver.
driver_cuda_version() {
    nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]*Version: *\([0-9]*\).*/\1/p' || true
}

# A GPU is listed only once there is an NVRTC that suits its driver.
fetch_nvrtc_for_gpu() {
    local version
    version=$(driver_cuda_version)
    if [[ $version && $("$systolix" devices 2>/dev/null) != cuda* ]]; then
        fetch_nvrtc "$version" || echo "warning: without NVRTC, the GPU cannot be used" >&2
    fi
}

can_compile_cuda() {
    "$systolix" emit examples/vector_views.ure --arch sm_90a --report >/dev/null
}
