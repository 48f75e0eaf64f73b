#!/bin/sh
# Installs a tool for the later steps of a job, at the version asked for, or fails. It works the
# same on a CI runner and in a container. `ci-matrix import` wrote it, and it is yours to edit.
#
#   PACKAGE [VERSION]                   any conda-forge package: cmake, ninja, uv, go, nodejs...
#   python [VERSION]                    3.12, 3.14t or pypy3.11; one on each line, the last wins
#   rust [VERSION [COMPONENTS [TARGETS]]]
#   gcc|clang [VERSION [AS_CC]]         gcc includes g++ and gfortran
#   cuda VERSION [PARTS [LIBRARIES]]    by default, the compiler and all libraries
#   conda|micromamba [NAME [FILE [CHANNELS [PYTHON [SPECS]]]]]   active in login shells
#   apt PACKAGES
#
# A VERSION may be a range, or a file such as .python-version, .tool-versions or go.mod.
# The last lines of this file list the other commands.

# shellcheck disable=SC2046,SC2086  # lists are split into words on purpose
set -euf

tools=$(dirname "$CI_MATRIX_ENV")/tools

fail() {
  echo "error: $*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

set_variable() {
  export "$1=$2"
  printf '%s=%s\n' "$1" "$2" >>"$CI_MATRIX_ENV"
}

add_path() { set_variable PATH "$1:$PATH"; }

words() { printf '%s\n' "$*" | tr '][",' '    '; }

# Shows a command's output only if it fails.
quietly() { "$@" >"$tools/log" 2>&1 || { tail -n 30 "$tools/log" && return 1; }; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_apt() {
  as_root apt-get update -q && as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy "$@"
}

# Prints version $2 of tool $1, reading it from a file if it names one.
read_version() {
  case $1:$2 in
    uv:*.toml) pattern='s/^required-version *= *.\([^"'\'']*\).*/\1/p' ;;
    pnpm:*package.json) pattern='s/.*"packageManager" *: *"pnpm@\([0-9.]*\).*/\1/p' ;;
    *go.mod | *go.work) pattern='s/^go  *\([0-9.]*\).*/\1/p' ;;
    *.tool-versions) pattern="s/^\(${1#open}\|$1lang\)  *\([a-z]*-\)\{0,1\}\([^ ]*\).*/\3/p" ;;
    *pyproject.toml) pattern='s/^requires-python *= *.\([^"'\'']*\).*/\1/p' ;;
    *.toml) pattern='s/^channel *= *.\([^"'\'']*\).*/\1/p' ;;
    *package.json) pattern='s/.*"node" *: *"\([^"]*\)".*/\1/p' ;;
    *:.* | *version | *rc | *.txt | *:rust-toolchain) pattern='/^[^#]/p' ;;
    *) printf '%s\n' "$2" && return ;;
  esac
  tr -d '\r' <"$2" | sed -n "$pattern" | grep . || fail "$2 gives no version of $1"
}

# Prints a version or a range as conda writes it. 1.2 means the newest 1.2.x.
conda_version() {
  case $1 in
    '' | x | '*' | latest* | stable | current | node | lts/\*) echo '*' && return ;;
  esac
  printf '%s\n' "$1" | sed -E '
    s/^v//; s/\.[xX*]//g; s/^ +| +$//g; s/([<>=]) +/\1/g; s/ *\|\| */|/g; s/[ ,]+/,/g
    s/\^([0-9]+)([0-9.]*)/>=\1\2,\1.*/g
    s/~([0-9]+\.[0-9]+)([0-9.]*)/>=\1\2,\1.*/g
    s/(^|\|)([0-9.]+)$/\1\2.*/'
}

# Sets $micromamba. Where there is none, pip can fetch a library that installs it.
find_micromamba() {
  micromamba=$(command -v micromamba || echo "$tools/micromamba/bin/micromamba")
  [ -x "$micromamba" ] && return
  if ! python3 -m pip --version >/dev/null 2>&1; then
    if has dnf; then as_root dnf install -qy python3-pip; else install_apt python3-pip; fi
  fi
  python3 -m pip install --quiet --target "$tools/rattler" 'py-rattler<0.31'
  PYTHONPATH=$tools/rattler python3 - "$tools/micromamba" <<'END'
import asyncio, os, sys, rattler

async def install():
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=machine)
    await rattler.install(records, sys.argv[1], show_progress=False)

asyncio.run(install())
os._exit(0)  # the library's threads can crash Python as it shuts down
END
}

# Installs conda-forge packages in a folder of their own, $prefix.
create() {
  find_micromamba
  prefix=$tools/${1%% *}-$(echo "$*" | cksum | cut -d ' ' -f 1)
  [ -d "$prefix/conda-meta" ] && return
  echo "installing $*"
  quietly "$micromamba" create --yes --root-prefix "$tools/cache" --prefix "$prefix" \
    --override-channels --channel conda-forge "$@"
}

# As `create`, but without the dependencies' programs, which would hide the system's own.
create_alone() {
  create "$@" || return
  wanted=$(printf '%s\n' "$@" | cut -d ' ' -f 1 | paste -sd '|' -)
  find "$prefix/conda-meta" -name '*.json' | grep -Ev "/($wanted)-[0-9][^/]*$" |
    while read -r package; do
      grep -Eo '"(bin|lib/cmake|lib/pkgconfig)/[^"]*"' "$package" | tr -d '"' |
        (cd "$prefix" && xargs rm -f)
    done
}

install_package() {
  version=$(read_version "$1" "${2-}")
  case $1-$version in
    nodejs-lts/\* | nodejs-lts/krypton) version=24 ;;
    nodejs-lts/jod) version=22 ;;
    nodejs-lts/iron) version=20 ;;
    nodejs-lts/hydrogen) version=18 ;;
    openjdk-1.8*) version=8 ;;
  esac
  if create_alone "$1 $(conda_version "$version")"; then
    add_path "$prefix/bin"
  elif echo "$1 $version" | grep -Eqx '(cmake|ninja) v?[0-9]+\.[0-9]+\.[0-9]+'; then
    echo "conda-forge skipped $1 $version, so it comes from PyPI"
    install_program "$1" "${version#v}.*"
  else
    fail "cannot install $1 $version"
  fi
}

install_uv() {
  for file in uv.toml pyproject.toml; do
    if [ -z "${1-}" ] && grep -qs '^required-version' $file; then set -- $file; fi
  done
  install_package uv "${1-}"
}

install_go() {
  if [ -z "${1-}" ] && has go; then return; fi
  install_package go "${1-}"
  add_path "$HOME/go/bin"
  set_variable GOTOOLCHAIN local
  # conda-forge's Go would otherwise leave cgo off.
  printf '%s\n' '' CGO_ENABLED=1 CC=gcc CXX=g++ >>"$(go env GOROOT)/go.env"
  go version
}

# A Python program, with packages of its own.
install_program() {
  case ${2:-latest} in latest) requirement=$1 ;; *) requirement=$1==$2 ;; esac
  python3 -m venv "$tools/$1"
  "$tools/$1/bin/pip" install --quiet "$requirement" || fail "cannot install $requirement"
  mkdir -p "$tools/$1/programs"
  case $1 in cmake) programs='cmake ctest cpack' ;; *) programs=$1 ;; esac
  for name in $programs; do ln -sf "$tools/$1/bin/$name" "$tools/$1/programs/$name"; done
  add_path "$tools/$1/programs"
}

install_python() {
  # pypy3.11-v7.3.20 also names a release of PyPy itself.
  case $1 in pypy*-v*) release=${1##*-v} && set -- "${1%-v*}" ;; *) release= ;; esac
  number=$(echo "$1" | sed -E 's/^pypy-?//; s/-dev$//; s/([0-9])t$/\1/')
  spec="python $(conda_version "$number")" also=
  case ${1%-dev} in
    pypy*) spec="$spec *_pypy" also=pypy$number ;;
    *[0-9]t) spec="$spec *_cp3*t" ;;
  esac
  if ! create_alone "$spec" pip $also; then
    echo "conda-forge has no Python $1, so uv will look for it"
    create_alone uv
    request=$(echo "${1%-dev}" | sed 's/^pypy-/pypy/; s/\.x$//')
    UV_PYTHON_INSTALL_DIR=$tools/python && export UV_PYTHON_INSTALL_DIR
    "$prefix/bin/uv" python install --no-bin "$request" || fail "cannot install Python $1"
    python=$("$prefix/bin/uv" python find --system --managed-python "$request")
    prefix=$("$python" -c 'import sys; print(sys.prefix)')
    find "$prefix/lib" -maxdepth 2 -name EXTERNALLY-MANAGED -delete
    "$python" -m ensurepip --default-pip
  fi
  add_path "$prefix/bin"
  for name in pythonLocation Python_ROOT_DIR Python3_ROOT_DIR; do set_variable $name "$prefix"; done
  set_variable PKG_CONFIG_PATH "$prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}"
  python --version
  if [ "$release" ] && ! python --version | grep -qF "PyPy ${release%.x}"; then
    fail "cannot install PyPy $release"
  fi
}

install_pythons() {
  if [ -z "${1-}" ] && [ -f .python-version ]; then set -- .python-version; fi
  versions=$(read_version python "${1-}")
  if [ -z "$versions" ] && has python; then return; fi
  while read -r version <&3; do install_python "$version"; done 3<<END
$versions
END
}

install_rust() {
  file=$(find . -maxdepth 1 -name rust-toolchain -o -maxdepth 1 -name rust-toolchain.toml)
  version=${1:-${file#./}}
  version=$(read_version rust "${version:-stable}")
  components=$(words "${2-}") targets=$(words "${3-}")
  add_path "${CARGO_HOME:-$HOME/.cargo}/bin"
  # conda-forge has the stable releases, with clippy and rustfmt.
  others=$(printf '%s\n' $components | grep -Ev '^(clippy|rustfmt|)$' || true)
  if ! has rustup && [ -z "$others" ] && echo "$version" | grep -Eqx 'stable|[0-9.]+'; then
    libraries=$(for target in $targets; do echo "rust-std-$target"; done)
    create_alone "rust $(conda_version "$version")" $libraries || fail "cannot install Rust $version"
    add_path "$prefix/bin"
  else
    set_variable RUSTUP_HOME "$tools/rustup" # so that the machine's own default stays as it is
    if ! has rustup; then
      curl -fsSL https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain none
    fi
    rustup toolchain install "$version" --profile minimal --no-self-update \
      $(for name in $components; do echo -c "$name"; done) \
      $(for name in $targets; do echo -t "$name"; done) || fail "cannot install Rust $version"
    rustup default "$version"
  fi
  rustc --version
}

# Prefers the distribution's compiler, since conda-forge's does not search the system's libraries.
install_compiler() {
  version=${2-} as_cc=${3:-false}
  if [ "$version" = latest ]; then version=; fi
  case $1 in
    gcc) programs='gcc g++ gfortran' packages=$programs from_conda='gcc gxx gfortran' ;;
    clang)
      programs='clang clang++ clang-format clang-tidy' packages='clang clang-format clang-tidy'
      from_conda='clang clangxx clang-format clang-tools compiler-rt'
      ;;
  esac
  suffix=${version:+-$version}
  if has apt-get && install_apt $(for name in $packages; do echo "$name$suffix"; done); then
    prefix=$tools/$1$suffix
    mkdir -p "$prefix/bin"
    for name in $programs; do ln -sf "/usr/bin/$name$suffix" "$prefix/bin/$name"; done
    if [ -d "/usr/lib/llvm$suffix" ] && [ "$1" = clang ]; then
      set_variable LLVM_PATH "/usr/lib/llvm$suffix"
    fi
  else
    set --
    for name in $from_conda; do set -- "$@" "$name $(conda_version "$version")"; done
    create "$@" || fail "cannot install ${programs%% *} $version"
    for name in $programs; do
      versioned=$prefix/bin/$name-${version%%.*}
      [ -e "$versioned" ] || ln -s "$name" "$versioned"
    done
  fi
  set -- $programs
  case $as_cc in true | 1) ln -sf "$1" "$prefix/bin/cc" && ln -sf "$2" "$prefix/bin/c++" ;; esac
  add_path "$prefix/bin"
  "$1" --version
}

install_compiler_cache() {
  folder=$HOME/.cache/compiler
  install_package "$1"
  for name in CCACHE SCCACHE; do set_variable "${name}_DIR" "$folder"; done
  set_variable CCACHE_MAXSIZE "$2"
  set_variable SCCACHE_CACHE_SIZE "$2"
  if [ "${3-}" = true ]; then
    for name in cc c++ gcc g++ clang clang++; do ln -sf ccache "$prefix/bin/$name"; done
  fi
}

install_cuda() {
  parts=$(words "${2-}") libraries=$(words "${3-}")
  if ! echo "$parts$libraries" | grep -q "[a-z]"; then parts='nvcc libraries-dev'; fi
  # The plain cuda-nvcc package would bring a host compiler of its own.
  parts=$(for part in $parts; do echo "cuda-$part"; done | sed 's/^cuda-nvcc$/&-impl/')
  create "cuda-version $(conda_version "$(echo "$1" | cut -d . -f 1,2)")" $parts $libraries ||
    fail "cannot install CUDA $1"
  add_path "$prefix/nvvm/bin"
  add_path "$prefix/bin"
  set_variable CUDA_PATH "$(find "$prefix/targets" -mindepth 1 -maxdepth 1 -name '*-linux')"
  set_variable LD_LIBRARY_PATH "$CUDA_PATH/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
}

install_environment() {
  manager=$1 name=${2-} file=${3-} channels=${4:-conda-forge}
  specs="${5:+python=$5} ${6-}"
  if [ -z "$name" ] && [ "$file" ]; then name=$(sed -n 's/^name: *//p' "$file" | tr -d "\r\"'"); fi
  set_variable CONDA_CHANNELS "$(words "$channels" | xargs | tr ' ' ,)"
  set_variable CONDA_ALWAYS_YES true
  set_variable MAMBA_ALWAYS_YES true
  if [ "$manager" = conda ]; then
    create conda mamba pip || fail "cannot install conda"
    set_variable CONDA "$prefix"
    add_path "$prefix/condabin"
    hook=". '$prefix/etc/profile.d/conda.sh'" name=${name:-test}
  else
    find_micromamba
    prefix=$tools/cache
    set_variable MAMBA_EXE "$micromamba"
    add_path "$(dirname "$micromamba")"
    hook="eval \"\$('$micromamba' shell hook --shell bash)\""
  fi
  set_variable MAMBA_ROOT_PREFIX "$prefix"
  if [ "$name" = base ]; then action=install; else action=create; fi
  if [ "$name" ]; then
    quietly "$micromamba" $action --name "$name" ${file:+--file "$file"} $(echo "$specs" | xargs) ||
      fail "cannot create the environment $name"
  fi
  # bash reads $BASH_ENV after the profile, so no file in the home folder has to change.
  echo "if shopt -q login_shell; then $hook; $manager activate '${name:-base}'; fi" >"$tools/activate"
  set_variable BASH_ENV "$tools/activate"
}

install_pixi_environments() {
  flags=${1:+--manifest-path $1}
  if [ "${3-}" = true ]; then
    flags="$flags --frozen"
  elif [ "${4-}" != false ] && [ -f "$(dirname "${1:-.}")/pixi.lock" ]; then
    flags="$flags --locked"
  fi
  for name in ${2:-default}; do pixi install $flags --environment "$name"; done
}

activate_pixi() {
  if [ "$2" = true ]; then name=${3:-default}; else name=$2; fi
  pixi shell-hook ${1:+--manifest-path "$1"} --shell bash --environment "$name" >"$tools/pixi.sh"
  env >"$tools/before"
  bash -c '. "$1" >&2 && env' bash "$tools/pixi.sh" | grep -vxFf "$tools/before" |
    grep -E '^[A-Za-z][A-Za-z0-9_]*=' >>"$CI_MATRIX_ENV"
}

activate_venv() {
  uv venv --directory "$1" .venv
  set_variable VIRTUAL_ENV "$(cd "$1" && pwd)/.venv"
  add_path "$VIRTUAL_ENV/bin"
}

use_npm_registry() {
  url=${1%/}/ scope=${2:+@${2#@}:}
  # shellcheck disable=SC2016  # npm expands the variable itself
  printf '%s:_authToken=${NODE_AUTH_TOKEN}\n%sregistry=%s\n' "${url#*:}" "$scope" "$url" >"$tools/npmrc"
  set_variable NPM_CONFIG_USERCONFIG "$tools/npmrc"
  set_variable NODE_AUTH_TOKEN "${NODE_AUTH_TOKEN:-none}"
}

# Tools are installed for the machine's own processor only.
check_arch() {
  case $(uname -m)-$(echo "$1" | tr '[:upper:]' '[:lower:]') in
    x86_64-x64 | x86_64-x86_64 | x86_64-amd64 | aarch64-arm64 | aarch64-aarch64) ;;
    *) fail "cannot install a tool for $1 on $(uname -m)" ;;
  esac
}

[ $# -gt 0 ] || fail "name a tool; see the top of $0"
mkdir -p "$tools"
tool=$1
shift
case $tool in
  apt) install_apt $(words "$*") ;;
  python) install_pythons "$@" ;;
  uv) install_uv "$@" ;;
  pdm | poetry) install_program "$tool" "$@" ;;
  conda | micromamba) install_environment "$tool" "$@" ;;
  rust) install_rust "$@" ;;
  go) install_go "$@" ;;
  openjdk) install_package openjdk "$@" && set_variable JAVA_HOME "$prefix/lib/jvm" ;;
  bazelisk) install_package bazelisk "$@" && ln -sf bazelisk "$prefix/bin/bazel" ;;
  gcc | clang) install_compiler "$tool" "$@" ;;
  cuda) install_cuda "$@" ;;
  compiler-cache) install_compiler_cache "$@" ;;
  pixi-environments) install_pixi_environments "${1-}" "${2-}" "${3-}" "${4-}" ;;
  pixi-activate) activate_pixi "$@" ;;
  venv) activate_venv "$@" ;;
  npm-registry) use_npm_registry "$@" ;;
  arch) check_arch "$@" ;;
  variable) set_variable "$1" "$2" ;;
  default) printenv "$1" >/dev/null || set_variable "$1" "$2" ;;
  *) install_package "$tool" "$@" ;;
esac
