rules:
  - kind: sanitizer
    reach: 2000
    after: 10
    match:
      - '(ERROR|WARNING|FATAL): \w+Sanitizer:'
      - '\.\w+:\d+:\d+: runtime error: '
      - '^=+ (Invalid __\w+__ (read|write)|Program hit |Uninitialized __)'
      - '^==\d+== (Invalid (read|write|free)|Conditional jump)'
      - '==\d+==(ASan runtime does not come first|Shadow memory range|.* incompatible ASan runtimes)'
      - '^WARNING: DATA RACE'
  - kind: sanitizer
    role: symptom
    match: '^SUMMARY: \w+Sanitizer: '
  - kind: gtest
    reach: 100000
    detail: 3
    after: 6
    match: '\.\w+:\d+: Failure$'
  - kind: gtest
    reach: 100000
    heading: true
    match: '^unknown file: Failure$'
  - kind: pytest
    reach: 100000
    joins: true
    before: 6
    match: '^E {3,}\S'
  - kind: cuda
    match:
      - '\b(cudaError[A-Z]\w+|CUDA_ERROR_[A-Z_]+)\b[^;]*$'
      - '\b(CUDA|[Cc]uda) (runtime )?([Ee]rror|failure)( ?:| at | in | \(?\d)'
      - '\bCUDA (out of memory|driver version is insufficient)'
      - '\bno (CUDA-capable device is detected|kernel image is available)'
      - '\b(an illegal memory access was encountered|device-side assert triggered)'
      - '\b(CUBLAS|CUDNN|CUFFT|CUSPARSE|CUSOLVER)_STATUS_\w*(ERROR|FAILED|NOT_|BAD|INVALID)'
      - '\bNCCL error\b'
  - kind: hip
    match:
      - '\b(hipError[A-Z]\w+|HSA_STATUS_ERROR\w*)\b[^;]*$'
      - '\bHIP (error( ?:| at | in | \(?\d)|out of memory)'
      - '\b(no ROCm-capable device is detected|Memory access fault by GPU)'
  - kind: crash
    after: 8
    match:
      - '\bAssertion [`''].*'' failed'
      - '^Assertion failed: '
      - '^\s*what\(\): '
      - '\bterminating (with|due to) uncaught exception'
      - '^(free|malloc|realloc|munmap_chunk)\(\): '
      - '^(double free or corruption|corrupted (size|double-linked)|\*\*\* (stack smashing|buffer overflow|Error in))'
      - '\] Check failed: '
      - '^(panic|fatal error): '
      - '^(PHP )?(Fatal|Parse) error: '
      - '^FATAL ERROR: '
      - '^Debugger entered--Lisp error'
  - kind: crash
    detail: 2
    after: 8
    match: 'Fatal Python error: '
  - kind: crash
    detail: 1
    match: '^thread ''.*'' (\(\d+\) )?panicked at '
  - kind: loader
    match:
      - '\b(error while loading shared libraries|symbol lookup error|Library not loaded): '
      - ': version `[^'']+'' not found \(required by '
  - kind: resources
    match: '(?i)\b(No space left on device|Cannot allocate memory|Disk quota exceeded|Too many open files)\b'
  - kind: exit # a count of failures, whose details are above or below it
    role: generic
    reach: 8
    match:
      - '^(\[\w+\] )?Tests run: \d+.* <<< (FAILURE|ERROR)!'
      - '^\s*(Non-zero (exit|wait) status|Parse errors|Failed tests?): +[\dBN]'
      - '^(Result: FAIL|Failed \d+/\d+ (subtests|test programs)|# Looks like you|Dubious, test)'
  - kind: test
    reach: 2000
    after: 8
    match:
      - '^\s*--- FAIL: ' # go
      - '^\s*● .* ›|^  ● [^C]' # jest
      - '<<< (FAILURE|ERROR)!$' # surefire
      - '^\S.* > .* FAILED$' # gradle
      - '\*\*\* FAILED \*\*\*' # scalatest
      - '^\s*(FAIL|ERROR) in \(' # clojure.test
      - '^#\s+Failed test\b' # Test::More
      - '^\s*(--|──) (\d+\. )?(Failure|Error)\b' # testthat
      - '\.\w+:\d+: (FAILED|ERROR):' # Catch2, doctest
      - '\.\w+\(\d+\): (fatal )?error:? in "' # Boost.Test
      - '^\s*(Failure|Error) (→|->) ' # busted
      - '^\s*(\[xUnit.*)?\S+ \[FAIL\]$'
  - kind: test
    reach: 300
    detail: 2
    after: 8
    match:
      - '^ {2,3}\d+\) \S.*(:|\))$' # mocha, ExUnit
      - '^\d+\) \S+::\w' # PHPUnit
      - '^\s*Failure/Error: ' # RSpec
  - kind: test
    reach: 2000
    heading: true
    detail: 1
    after: 8
    match:
      - '^\s*\d+ failing$' # mocha
      - '^There (was|were) \d+ (failure|error)s?:$' # JUnit, PHPUnit
      - '^\s*(\d+\) )?(Failure|Error):$' # minitest
  - kind: ctest
    reach: 0 # an error in the test's own output says more
    match: '\bTest +#\d+: .*\*\*\*Failed +Required regular expression not found'
  - kind: pytest
    role: symptom
    reach: 100000
    match: '^worker ''\w+'' crashed while running '
  - kind: ctest
    role: symptom
    reach: 100000
    match:
      - '\bTest +#\d+: .*\*\*\*(Failed|Timeout|Exception|Not Run)'
      - '\bTest +#\d+: .*\b(Subprocess|Child) (aborted|killed)'
      - '^No tests were found'
  - kind: test
    role: symptom
    reach: 300
    match:
      - '^\[  FAILED  \] [A-Za-z]'
      - '^(FAILED|ERROR) (\[[\d.]+s\] )?\S+\.py\b'
      - '^=* ?no tests ran in '
      - '^(FAIL|ERROR): \w+ \('
      - '^\s*(FAIL:?|not ok) +\S'
      - '^test \S+ \.\.\. FAILED'
      - '\S\.\.\.\*failed\*$' # EUnit
      - '^\s*\w[\w ]* [\d.]+ \([^)]+\) \S.* FAILED$' # Karma
      - '\bXCTAssert\w* failed'
      - '^\s*(\[-\]|✗|✘|✕|×) '
  - kind: signal
    role: symptom
    identifies: false
    before: 6
    match:
      - '\b(Segmentation fault|Illegal instruction|Bus error|Floating point exception|Abort trap)\b'
      - '(: +\d+ |^|\] )(Killed|Aborted|Terminated)(\s{2}|$|: \d| \(core)'
      - '\b(received|by|with|to|caught) signal:? \(?(\d|SIG)'
      - '^terminate called '
