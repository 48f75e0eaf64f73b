#!/bin/bash
# build.sh release|sanitize
set -euo pipefail
finish() {
  status=$?
  set +ex
  echo "::group::Diagnostics"
  ccache --show-stats
  tail -n 30 build/CMakeFiles/CMakeError.log
  ls -l build/core* build/*.tar.gz
  du -sh build
  echo "::endgroup::"
  rm -rf "$stage"
  echo "Job finished in ${SECONDS}s with status $status"
  exit $status
}
stage=$(mktemp -d)
trap finish EXIT
echo "::group::Environment"
date -u; uname -snm; env | sort
for tool in g++ cmake ninja ccache clang-tidy; do $tool --version || echo "$tool is unavailable"; done
echo "::endgroup::"
set -x
tar xf "$HOME/cache/build.tar" || echo "Cache miss"
if [ "$1" = sanitize ]; then
  export UBSAN_OPTIONS=print_stacktrace=1
  cmake -B build -DCMAKE_CXX_FLAGS="-g1 -fsanitize=undefined,leak -fno-sanitize-recover=all"
  cmake --build build -j2
else
  cmake -B build -G Ninja
  cmake --build build -j2 -v
fi
cmake --build build --target docs || true
ctest --test-dir build -j2 -V --repeat until-pass:2
cmake --install build --prefix "$stage"
"$stage/bin/tilectl" version
if [ "$1" = release ]; then (cd build && cpack); fi
