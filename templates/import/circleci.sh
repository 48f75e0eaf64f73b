#!/bin/sh
# Does for imported jobs what CircleCI did for them, wherever they run. `ci-matrix import` wrote it.
#
#   install                   puts this script on the PATH as `circleci` and `circleci-agent`
#   tests glob|split|run ...  as CircleCI's, but tests are always split by name
#   step halt                 skips the job's remaining steps
#   persist ROOT PATH...      saves files for `attach FOLDER` in a later job
#   forward SERVICE PORT      waits for a service, and makes it answer on localhost

set -eu

fail() {
  echo "error: $*" >&2
  exit 1
}

install() {
  folder=$(mktemp -d)
  for name in circleci circleci-agent; do cp "$0" "$folder/$name" && chmod +x "$folder/$name"; done
  echo "PATH=$folder:$PATH" >>"$CI_MATRIX_ENV"
}

glob() {
  for pattern; do
    regex=$(printf '%s\n' "${pattern#./}" | sed -E '
      s/[.+()$^|]/\\&/g; s/\?/[^\/]/g; s/\*\*\//(.@\/)?/g; s/\*\*/.@/g; s/\*/[^\/]*/g; s/\.@/.*/g
      :alternatives
      s/(\{[^{},]*),/\1|/; t alternatives
      y/{}/()/')
    start=$(dirname "${pattern%%[*?[{]*}x")
    [ ! -d "$start" ] || find "$start" -name .git -prune -o -print | sed 's|^\./||' | grep -Ex "$regex" || true
  done | LC_ALL=C sort -u
}

# Prints this node's share of the lines on standard input, or in a file.
split() {
  index=${CIRCLE_NODE_INDEX:-0} total=${CIRCLE_NODE_TOTAL:-1} file=-
  while [ $# -gt 0 ]; do
    case $1 in
      --index=*) index=${1#*=} ;;
      --total=*) total=${1#*=} ;;
      --index) shift && index=$1 ;;
      --total) shift && total=$1 ;;
      --split-by | --timings-type | --time-default) shift ;;
      -*) ;;
      *) file=$1 ;;
    esac
    shift
  done
  names=$(cat "$file")
  # With no test at all, every node would pass without having run one.
  [ "$names" ] || fail "there are no tests to split"
  printf '%s\n' "$names" | LC_ALL=C sort -u | awk -v i="$index" -v n="$total" 'NF && line++ % n == i'
}

run() {
  command=
  for argument; do
    if [ "$command" = next ]; then command=$argument; fi
    case $argument in --command) command=next ;; --command=*) command=${argument#*=} ;; esac
  done
  [ "$command" ] || fail "tests run needs --command"
  share=$(tr -s ' \t' '\n' | split -)
  if [ "$share" ]; then printf '%s\n' "$share" | sh -c "$command"; fi
}

expand_home() {
  # shellcheck disable=SC2088
  case $1 in '~' | '~/'*) echo "$HOME${1#'~'}" ;; *) echo "$1" ;; esac
}

# shellcheck disable=SC2048,SC2086  # the paths are patterns
persist() {
  mkdir -p .workspace
  echo '*' >.workspace/.gitignore
  # Numbered, so that what later jobs save is unpacked over what they were given.
  archive=$PWD/.workspace/$(find .workspace -name '*.tar' | awk 'END { printf "%04d", NR }')-$CI_MATRIX_JOB.tar
  cd "$(expand_home "$1")" && shift
  tar -cf "$archive" --exclude .workspace $*
}

attach() {
  folder=$(expand_home "$1")
  mkdir -p "$folder"
  for archive in .workspace/*.tar; do tar -xf "$archive" -C "$folder"; done
}

# In Perl, which even the smallest Debian and Ubuntu images have.
forward() {
  perl -MIO::Socket::INET -MIO::Select -MPOSIX=setsid - "$@" <<'END'
my ($service, $port) = @ARGV;
my $tries = 120;
until (IO::Socket::INET->new("$service:$port")) {
  $tries-- or die "error: $service does not answer on port $port\n";
  sleep 1;
}
my $listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$port", Listen => 128)
  or die "error: cannot listen on port $port: $!\n";
exit if fork;
setsid;
open STDOUT, '>', '/dev/null';
open STDERR, '>', '/dev/null';
$SIG{CHLD} = 'IGNORE';
while (1) {
  my $client = $listener->accept or next;
  next if fork;
  my $server = IO::Socket::INET->new("$service:$port") or exit;
  my $open = IO::Select->new($client, $server);
  while (my @ready = $open->can_read) {
    for my $source (@ready) {
      my $target = $source == $client ? $server : $client;
      if (sysread $source, my $data, 65536) { print $target $data; next }
      $open->remove($source);
      shutdown $target, 1;
    }
  }
  exit;
}
END
}

case "${1-} ${2-}" in
  'tests glob' | 'tests split' | 'tests run') shift && "$@" ;;
  'step halt') echo CIRCLE_HALTED=true >>"$CI_MATRIX_ENV" ;;
  install\ * | persist\ * | attach\ * | forward\ *) "$@" ;;
  *) fail "only CircleCI can do: circleci $*" ;;
esac
