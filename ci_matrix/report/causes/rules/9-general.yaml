# For tools that no rule knows.
rules:
  - kind: harmless
    role: noise
    match:
      - '(?i)\b(0|no|without) (tests? )?(errors?|failures?|failed)\b'
      - '(?i)\b(errors?|failures?|failed|fail)( ?[:=] *| +)0\b'
      - '(?i)^(error: )?usage: '
  - kind: exit
    role: generic
    reach: 8
    match:
      - 'make(\[\d+\])?: \*\*\* '
      - '\brecipe for target .* failed$'
      - '^\s*ninja: build stopped'
      - '(?i)\b(exit(ed)?|returned|failed)( with)?( an?)?( non-zero)?( exit| error)? (code|status|value):? ?\(?[1-9]'
      - '\b(exited with|failed with exit) [1-9]'
      - '(?i)\b(pass(ed|es)?|total):? +\d+\W.*\bfail(ed|ures?)?:? +\d'
      - '(?i)^\W*\d+ (failures?|errors?|failed)\W*$'
      - '^(npm (ERR!|error)|error Command failed)'
      - '(?i)^\W*((error|failure|fatal)\W+)?((the |some |\d+ )?(build|tests?|job|command|script|compilation|checks?|archive) (has |have )?)?(fail|failed|failures?|errors?|terminated|errored)\W*( (in|with|after) .*)?$'
      - '(?i)^(\W|error|tests?|suites?|run|result|total|found|ran|there|were|was)*\d+ (of \d+ )?(tests?|examples?|runs?|problems?|errors?|failed|passed|failures?|specs?)\b.*\b(fail|error|generated|detected)'
      - '^\d+ warnings? and \d+ errors? generated'
      - '^(\[\w+\] )?Tests( run)?: +\d+.*([Ff]ail|Error)'
      - '(?i)^\W*(fail(ed|ing|ures?)?|errors?):? +\d+( (tests?|of \d+.*))?$'
      - '(?i)^\W*((the )?following .*(failed|errors?)|(\w+ ){0,2}(errors|failures|failed tests|failing tests)):$'
      - '^(\d+% tests passed|The following tests FAILED|Errors while running CTest|test result: FAILED)'
      - '^\s*(\d+ FAILED TESTS?|\[  FAILED  \] \d|FAILED \(|\d+ - \S+ \(\w[\w ]*\)$)'
      - '^error: (aborting due to|[Cc]ould not compile|build failed|test failed)'
      - '^\s*The command .* failed\. Retrying'
      - '^cc1\w*: (all|some) warnings being treated as errors'
  - kind: harmless
    role: noise
    match:
      - '(?i)^\W*(warn(ing)?|info|debug|note|notice|hint|help|deprecat\w+)\b'
      - '(?i)(: |\d )(\w*warning|note|remark)( \w+)?:'
      - '^ci-matrix: ([^e]|e[^r])' # our own notes
      - '(?i)^npm (warn|notice|info|http|verb)'
      - '^\s*(checking|Checking) .*\.\.\.'
      - '^\s*(at \S|from \S+:\d|File ".*", line \d|In file included from |raise |#\d+ +0x)'
      - '^\S+:\d+(:\d+)?: +(required |in |In |recursively )'
      - '^\[ERROR\] *($|To see the full|Re-run Maven|For more information|\[Help \d|After correcting|Please refer| mvn |-> \[Help)'
      - '^(Run with --|> Run with --|For more information|To learn more|ERROR: No matching distribution)'
  - kind: error
    role: symptom
    reach: 20
    match:
      - '^\s*(\[[\w :.-]+\] )?(\S+: )?(##)?\[?(ERROR|[Ee]rror|FATAL|[Ff]atal)( ?:|\]| in | at | on | -) *\S'
      - '^\s*(error|ERROR|E:|FAILED:?|Failed:|FAILURE:|✖|❌|\[!\]) +\S'
      - '^\s*\d+:\d+ +(error|✖) '
      - '^(cp|mv|rm|ln|cd|cat|ls|tar|gzip|mkdir|chmod|sed|install|unzip|find): .*\b(cannot|can''t|not in|No such|denied)'
      - '^[^\s:][^:]*: (No such file or directory|Permission denied|(Is|Not) a directory)$' # perror
      - '^[a-z][\w.+-]*: (?i:cannot|can''t|could ?n[o'']t|unable to|failed to|unrecognized|unknown) ' # PROGRAM: MESSAGE
  - kind: located
    role: symptom
    reach: 20
    match:
      - '^\s*[\w./+@-]*\w\.[a-zA-Z]\w{0,5}(: ?\d+|\(\d+(,\d+)?\))(:\d+)?:? +\S'
      - '^[a-z][\w.]*: [\w./-]+\.\w+:\d+: \S' # after an interpreter's name
      - '\S at \S+ line \d+(, <\w*> line \d+)?\.$' # Perl's die
      - '^In \S+ line \d+:$'
  - kind: difference
    role: hint
    reach: 100
    match: '^(diff (--git|-\w+) |Diff in )'
  - kind: error
    role: hint
    reach: 4
    match:
      - '(?i)(^|[\s\[(:])(errors?|fail(s|ed|ure|ures|ing)?|fatal|exception|panic|abort(ed|ing)?)([\s\]):,!]|\.?$|\. )'
      - '(?i)\b(cannot|can''t|could ?n[o'']t|unable to|not found|no such|does ?n[o'']t (exist|match)|denied|timed out|not (allowed|permitted|supported))\b'
      - '(?i)(^|\s)(invalid|unexpected|undefined|unrecognized|expected|missing|mismatch)[\s:]'
      - '(?i)\b(no \S+( \S+)? (was |were )?found|exceed(s|ed)|too (many|large|long|big)|out of date|differs?)\b'
      - '\w(Error|Exception)(:|$)'
