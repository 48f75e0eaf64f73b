#!/bin/bash
# job.sh test|wheel
set -euo pipefail
site=$(mktemp -d)
finish() {
  status=$?
  set +e
  python -m coverage xml
  ls -l dist report.xml
  cat "$site"/crash-*.log
  rm -rf "$site"
  exit $status
}
trap finish EXIT
export BINSTAT_DATA=$PWD/tests/data PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
set -x
date -u; env | sort; python -VV; gcc --version
nvcc --version || true
python -c 'import cupy; print(cupy.__version__)' || echo "continuing without CuPy"
python -m flake8 src || true
python -m compileall src tests
if [ "$1" = wheel ]; then
  python -c 'from setuptools import build_meta; build_meta.build_sdist("dist")'
  python -m pip wheel -v --no-build-isolation --no-deps -w dist dist/*.tar.gz
  python -m pip install --target "$site" dist/*.whl
  export PYTHONPATH=$site
else
  python setup.py build_ext --inplace
  export PYTHONPATH=$PWD/src
fi
python -c 'import binstat; print(binstat.__file__, binstat.preset("latency"))'
python -m pytest --junitxml=report.xml
