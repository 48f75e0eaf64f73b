rules:
  - kind: exit
    role: generic
    match:
      - '\b(CalledProcessError|DistutilsExecError|CompileError): [Cc]ommand '
      - '^\s*error: (subprocess-exited-with-error|metadata-generation-failed|failed-wheel-build)'
      - '^\s*ERROR: Failed (building wheel|to build (one or more|installable))'
  - kind: harmless
    role: noise
    match: '^\s*Could not fetch URL \S+/pip/: .* - skipping$' # pip looks for a newer pip
  - kind: certificate # no network fault, as trying again does not help
    reach: 20
    match:
      - '(?i)\bcertificate[ _]verif(y|ication)[ _]failed\b'
      - '(?i)\b(self.signed certificate( in|$|\W{2})|unable to get local issuer certificate|certificate has expired)'
      - '\b(SSL certificate problem|x509: certificate |SSL peer certificate .* was not OK)'
      - '^(curl: \((60|77)\) |ERROR: (cannot verify .* certificate|The certificate of ))'
  - kind: network
    reach: 20
    match:
      - '\b(Connection (refused|timed out|reset by peer)|Network is unreachable|No route to host)\b'
      - '\b(Could ?n[o'']t resolve (host|'')|Temporary failure (in name resolution|resolving)|Name or service not known)'
      - '\b(ECONNREFUSED|ECONNRESET|ETIMEDOUT|ENOTFOUND|EAI_AGAIN)\b'
      - '\b(TLS handshake timeout|SSL connect error|[Rr]ate limit exceeded|toomanyrequests)\b'
      - '^curl: \(\d+\) '
      - '^fatal: unable to access '
      - '(\(HTTP [45]\d\d\)|\bERROR [45]\d\d: |\bHTTP [Ee]rror [45]\d\d\b)'
  - kind: pip
    match:
      - '^\s*(ERROR: )?Could not (find a version that|install packages|open requirements)'
      - '^\s*ERROR: (Cannot install |Invalid requirement|Package .* requires a different|THESE PACKAGES DO NOT MATCH|.* is not a supported wheel)'
      - '^error: externally-managed-environment'
  - kind: apt
    match:
      - '^E: (Unable to|Package|Version|Failed to|Could not|The repo|There were)'
      - '^ ?\S+ : (Depends|Pre-?Depends|Conflicts|Breaks): '
  - kind: apt
    detail: 1
    match: '^dpkg: error processing '
  - kind: packages
    match:
      - '^\s*(No match for argument|No matching package to install|Problem( \d+)?): '
      - '^\s*error: (Failed build dependencies|File not found|Installed \(but unpackaged\))'
      - '^(Bundler could not find|Could not find gem|An error occurred while installing) '
      - '^Your requirements could not be resolved'
      - '^(PackagesNotFoundError|ResolvePackageNotFound|UnsatisfiableError)\b'
      - '^npm (ERR!|error) (404 |notarget No|ERESOLVE |missing script)'
      - '\bHunk #\d+ FAILED'
  - kind: docker
    role: symptom
    match: '\b(Error response from daemon|failed to solve): '
  - kind: shell
    reach: 5
    match:
      - ': (command not found|unbound variable|bad substitution|bad interpreter.*)$'
      - '\bsh: \d+: .*: not found$'
      - ': line \d+: (syntax error|.*: (Permission denied|No such file or directory)$)'
      - '\bis not recognized as (an internal|the name of)'
      - '^make(\[\d+\])?: [^*]*: (Command not found|No such file or directory|Permission denied)$'
  - kind: exception
    reach: 30
    before: 6
    match:
      - '^\s*(Uncaught |Caused by: |Exception in thread ".*" )?([\w$]+(\.|::))*([A-Z]\w*(Error|Exception)|Exception)( \[\w+\])?: +\S'
      - '^([a-z_]\w*\.)*([A-Z]\w*(Error|Exception)|KeyboardInterrupt)$'
      - '^\S+:\d+:in [`''].*\([A-Z][\w:]+\)$'
      - '^Error: Cannot find module '
      - '^\*\* \([A-Z][\w.]+\) '
  - kind: exception
    role: symptom
    reach: 30
    heading: true
    before: 6
    match: ['^\s*Traceback \(most recent call last\):$', '^rake aborted!$']
