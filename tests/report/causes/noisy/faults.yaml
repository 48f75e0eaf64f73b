# Faults planted in whole CI jobs; scripts/plant-noisy-faults captures their logs.
# `expect` matches the lines that state the first real cause. The labels are model-labelled.
zlib-too-old:
  project: tilestore
  job: ci/build.sh release
  plant: sed -i 's/ZLIB 1.2 /ZLIB 1.4 /' CMakeLists.txt
  expect: CMake Error at .*FindPackageHandleStandardArgs|Could NOT find ZLIB|required is at.*1\.4|least \"1\.4\"
source-renamed:
  project: tilestore
  job: ci/build.sh sanitize
  plant: mv src/cache.cpp src/lru.cpp
  expect: Cannot find source file|^\s+src/cache\.cpp$
formats-trailing-comma:
  project: tilestore
  job: ci/build.sh release
  plant: sed -i 's/"palette4"}/"palette4"},/' formats.json
  expect: 'JSONDecodeError: Expecting value'
header-grew:
  project: tilestore
  job: ci/build.sh sanitize
  plant: sed -i 's/uint16_t zoom/uint32_t zoom/' include/tilestore.h
  expect: 'error: static assertion failed'
const-dropped:
  project: tilestore
  job: ci/build.sh release
  plant: sed -i 's/Cache::has(int key) const/Cache::has(int key)/' src/cache.cpp
  expect: 'error: no declaration matches'
definition-removed:
  project: tilestore
  job: ci/build.sh release
  plant: sed -i '/^int parent/d' src/tile.cpp
  expect: undefined reference to .tiles::parent
rpath-dropped:
  project: tilestore
  job: ci/build.sh release
  plant: sed -i '/INSTALL_RPATH/d' CMakeLists.txt
  expect: 'error while loading shared libraries: libtilestore'
shift-too-far:
  project: tilestore
  job: ci/build.sh sanitize
  plant: sed -i 's/zoom > 15/zoom > 30/' src/tile.cpp
  expect: 'runtime error: shift exponent'
scratch-leaked:
  project: tilestore
  job: ci/build.sh sanitize
  plant: sed -i 's/^  keys_.push_back(key);/  keys_.push_back(*new int(key));/' src/cache.cpp
  expect: 'ERROR: LeakSanitizer: detected memory leaks|Direct leak of'
wrong-pixel-size:
  project: tilestore
  job: ci/build.sh release
  plant: 'sed -i ''s/"bytes": 4/"bytes": 3/'' formats.json'
  expect: 'unit\.cpp:7: Failure|Expected equality of these values|pixel_bytes\("rgba8"\)$|Which is: 3'
zero-capacity:
  project: tilestore
  job: ci/build.sh release
  plant: sed -i 's/Cache cache(4)/Cache cache(argc - 2)/' src/tilectl.cpp
  expect: terminate called after throwing|what\(\):\s+cache capacity must be positive
never-reaches-root:
  project: tilestore
  job: ci/build.sh release
  plant: sed -i 's|(index - 1) / 4|(index + 3) / 4|' src/tile.cpp
  expect: cli\.pyramid \.+\*\*\*Timeout
notice-renamed:
  project: tilestore
  job: ci/build.sh release
  plant: mv NOTICE NOTICE.txt
  expect: CMake Error at .*cmake_install\.cmake|file INSTALL cannot find
pkg-config-version:
  project: spool
  job: ci/job.sh check
  plant: sed -i 's/zlib >= 1.2/zlib >= 2.1/' configure
  expect: Package dependency requirement 'zlib >= 2.1'|Package 'zlib' has version|Requested 'zlib >= 2.1'
code-number-reused:
  project: spool
  job: ci/job.sh check
  plant: echo 'LOCKED 2' >> lib/codes.def
  expect: LOCKED reuses number 2
include-removed:
  project: spool
  job: ci/job.sh check
  plant: sed -i '/<stdlib.h>/d' lib/queue.c
  expect: 'error: implicit declaration of function .free'
recipe-with-spaces:
  project: spool
  job: ci/job.sh check
  plant: sed -i 's/^\t/    /' src/Makefile
  expect: missing separator
global-in-header:
  project: spool
  job: ci/job.sh distcheck
  plant: echo 'int spool_verbose;' >> lib/spool.h
  expect: multiple definition of .spool_verbose
null-check-removed:
  project: spool
  job: ci/job.sh check
  plant: sed -i 's/!name || //' lib/queue.c
  expect: Segmentation fault
freed-twice:
  project: spool
  job: ci/job.sh distcheck
  plant: sed -i 's/^\tmemmove(/\tfree(s->jobs[0]);\n&/' lib/queue.c
  expect: double free detected
pops-wrong-end:
  project: spool
  job: ci/job.sh check
  plant: sed -i 's/"%s", s->jobs\[0\]/"%s", s->jobs[s->count - 1]/' lib/queue.c
  expect: not ok 9 - first in, first out
count-underflows:
  project: spool
  job: ci/job.sh check
  plant: sed -i 's/if (!s->count)/if (!s->count || (s->count == 1 \&\& size))/' lib/queue.c
  expect: Assertion .s\.count == 0. failed
quoting-changed:
  project: spool
  job: ci/job.sh check
  plant: sed -i "s/strchr(text, ',')/strpbrk(text, \", \")/" lib/field.c
  expect: ^-two words|^\+"two words"|^--- fields\.expected|^\+\+\+ fields\.out
symbol-exported:
  project: spool
  job: ci/job.sh check
  plant: sed -i 's/^static int is_error/int is_error/' lib/field.c
  expect: is_error is exported without
news-not-updated:
  project: spool
  job: ci/job.sh distcheck
  plant: echo 1.9.0 > VERSION
  expect: NEWS says nothing about 1\.9\.0
tools-not-shipped:
  project: spool
  job: ci/job.sh distcheck
  plant: sed -i '/^DIST/s/ tools//' Makefile
  expect: 'awk: .*(cannot|can''t) open.*codes\.awk'
runner-not-executable:
  project: spool
  job: ci/job.sh check
  plant: chmod -x tests/run-tests
  expect: 'run-tests: Permission denied'
colon-missing:
  project: binstat
  job: ci/job.sh test
  plant: sed -i 's/^def mean(values):/def mean(values)/' src/binstat/__init__.py
  expect: 'SyntaxError: expected '':''|\*\*\*\s+File .*__init__\.py\", line|def mean\(values\)$'
extension-typo:
  project: binstat
  job: ci/job.sh wheel
  plant: sed -i 's/bins - 1/nbins - 1/' ext/core.c
  expect: 'error: .nbins. undeclared'
python2-api:
  project: binstat
  job: ci/job.sh test
  plant: sed -i 's/PyLong_FromLong/PyInt_FromLong/' ext/core.c
  expect: 'ImportError: .*undefined symbol: PyInt_FromLong|implicit declaration of function .PyInt_FromLong'
extension-crashes:
  project: binstat
  job: ci/job.sh test
  plant: sed -i '/if (!text)/d' ext/core.c
  expect: 'Fatal Python error: Segmentation fault'
error-not-set:
  project: binstat
  job: ci/job.sh test
  plant: sed -i '/PyErr_SetString/d' ext/core.c
  expect: '^E\s+SystemError: .*returned NULL without setting'
mean-floored:
  project: binstat
  job: ci/job.sh test
  plant: sed -i 's|) / len|) // len|' src/binstat/__init__.py
  expect: '^E\s+(assert 31\.0 == |comparison failed|Obtained: 31|Expected: 31\.25)'
empty-mean:
  project: binstat
  job: ci/job.sh wheel
  plant: sed -i 's/ if values else 0.0//' src/binstat/__init__.py
  expect: ^E\s+ZeroDivisionError
data-variable-renamed:
  project: binstat
  job: ci/job.sh test
  plant: sed -i 's/export BINSTAT_DATA=/export BINSTAT_DATA_DIR=/' ci/job.sh
  expect: '^E\s+KeyError: ''BINSTAT_DATA'''
marker-unregistered:
  project: binstat
  job: ci/job.sh test
  plant: sed -i '/^markers/d' pyproject.toml
  expect: ^(E\s+.*)?'slow' not found in `markers`
header-not-in-sdist:
  project: binstat
  job: ci/job.sh wheel
  plant: sed -i '/ext/d' MANIFEST.in
  expect: 'fatal error: clamp\.h: No such file'
presets-not-in-wheel:
  project: binstat
  job: ci/job.sh wheel
  plant: sed -i '/package_data/d' setup.py
  expect: 'FileNotFoundError: .*presets\.json'
dependency-unavailable:
  project: binstat
  job: ci/job.sh wheel
  plant: sed -i 's/^requires-python.*/&\ndependencies = ["binstat-presets>=2"]/' pyproject.toml
  expect: Could not find a version that satisfies the requirement binstat-presets|No matching distribution found for binstat-presets
version-malformed:
  project: binstat
  job: ci/job.sh wheel
  plant: sed -i 's/"0.9.1"/"0.9.2-nightly"/' pyproject.toml
  expect: 'configuration error: .project\.version. must be pep440|invalid pyproject\.toml config: .project\.version'
