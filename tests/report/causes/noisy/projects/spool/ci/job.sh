#!/bin/bash
# job.sh check|distcheck
set -e
step() { printf '\n[%s] ==> %s\n' "$(date -u +%T)" "$*"; }
top=$PWD scratch=$(mktemp -d)
finish() {
  status=$?
  set +e
  step "After script"
  cd "$top"
  tail -n 60 config.log
  cat tests/spoold.log
  gcov -n lib/queue.c
  rm -rf "$scratch"
  [ $status = 0 ] && echo "Job succeeded" || echo "ERROR: Job failed: exit code $status"
  exit $status
}
trap finish EXIT
step "Environment"
uname -snm; env | sort; gcc -v; make --version
git log -1 --oneline || true
step "Configure"
./configure --prefix=/usr --disable-silent-rules
step "Build"
make -j2
step "Contributed parts (allowed to fail)"
make -k -j2 -C contrib || true
step "Lint"
make lint
step "Test"
make check
if [ "$1" = distcheck ]; then
  step "Build from the tarball"
  make dist
  tar xf spool-*.tar.gz -C "$scratch"
  cd "$scratch"/spool-*
  ./configure --prefix=/usr
  make -j2
fi
step "Install"
make install DESTDIR="$scratch/root"
LD_LIBRARY_PATH=$scratch/root/usr/lib "$scratch/root/usr/bin/spoolctl" installed
find "$scratch/root" -type f
