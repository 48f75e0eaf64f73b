# The files are read in the order of their names, and the first rule that matches a line decides.
rules:
  - kind: step
    role: step
    match:
      - '^##\[(group\]Run |section\]Starting: )'
      - '^--- step: '
      - '^travis_time:start:'
      - '^section_start:\d+:'
      - '^Executing\(%\w+\): '
      - '^Post job cleanup\.'
  - kind: step
    role: step-passed
    match:
      - '" exited with 0\.$'
      - '^ci-matrix: .*; (running only those again|it has `allow_failure`, so the job goes on)$'
  - kind: exit
    role: step-failed
    match:
      - '" (failed and )?exited with [1-9]\d*( during .*)?\.$'
      - '^(##\[error\]|Error: )(Process completed|Bash exited) with (exit )?code'
      - '^Exited with code '
      - '^ci-matrix: failed: step .* exited with code \d+$'
      - '^ci-matrix: failed: in step '
      - '^ERROR: Job failed: (command terminated with )?exit '
      - '^error: Bad exit status from '
  - kind: timeout
    identifies: false
    reach: 0
    before: 6
    match:
      - '^ci-matrix: timed_out: '
      - '^No output has been received in the last '
      - '^The job exceeded the maximum (time limit|log length)'
      - '^Too long with no output'
      - '^##\[error\].*(has timed out|exceeded the maximum execution time)'
      - '^ERROR: Job failed: execution took longer'
      - '^timeout: sending signal '
  - kind: resources
    identifies: false
    reach: 0
    match: '^ci-matrix: failed: .* \(step .* exited with code \d+\)$'
  - kind: cancelled
    role: symptom
    identifies: false
    match: '^##\[error\]The (operation was canceled|runner has received a shutdown)'
  - kind: handled
    role: forgives
    reach: 4
    match: '^\s*(During handling of the above exception|The above exception was the direct cause)'
  - kind: handled
    role: forgives
    reach: 1
    match: 'make(\[\d+\])?: .* \(ignored\)$'
  - kind: handled
    role: forgives
    reach: 40
    match: '^configure:\d+: \$\? = [1-9]' # a probe in config.log, where most errors are meant
  - kind: echo
    role: noise
    match:
      - '^(\++|\$) '
      - '^--- [^F]' # a step's title, or a diff's; but not Go's FAIL
      - '^Test command: ' # ctest's
      - '^\s*(echo|printf) ["''-]'
      - '^\s*\d+ \| ' # source that a compiler quotes
      - '^-- [A-Z]([a-z]* [^(]|[A-Z])' # CMake's status
      - '^(travis_(time|fold):|section_end:|##\[(end)?group\])'
      - '^\s*(✓|✔|√|ok \d|\[ +(OK|RUN) +\]|\[\+\] |(--- )?PASS(ED)?\b|XFAIL\b|=== RUN )'
      - '( \.\.\. ok|\b(PASSED|XFAIL|SKIPPED)( +\[ *\d+%\])?| Passed +[\d.]+ sec)$'
  - kind: logged # a record that pytest shows; the test's own failure says more
    role: hint
    reach: 0
    match: '^(ERROR|CRITICAL) +[\w.]+:\w+\.py:\d+ '
  - kind: logged
    role: noise
    match: '^(DEBUG|INFO|WARNING) +[\w.]+:\w+\.py:\d+ '
