#!/bin/sh
# Saves and restores files by a key, for what `cache` cannot do: a job that skips work when its key
# is unchanged, or that hands files to a later job. `ci-matrix import` wrote it.
#
#   save KEY PATHS
#   restore NAME KEYS [PATHS]    sets NAME_HIT, and NAME_KEY to the first of KEYS
#   require NAME KEYS [PATHS]    the same, but a miss fails
#
# KEYS and PATHS have one item on each line. A key also matches any saved key that starts with it.

set -eu

store=$PWD/.keyed-cache
mkdir -p "$store/kept"
echo '*' >"$store/.gitignore"

checksum() { printf '%s\n' "$1" | cksum | cut -d ' ' -f 1; }

# The job that restores may have another home and workspace, so paths are saved from one of these.
folder_of() {
  case $1 in home) echo "$HOME" ;; root) echo / ;; workspace) echo "$PWD" ;; esac
}

# Prints the files that a pattern matches. In find's patterns, * also matches a slash.
# shellcheck disable=SC2086
matches() {
  case $1 in
    *'**'*) find . \( -path "./$1" -o -path "./${1#'**/'}" \) -prune -print ;;
    *) (IFS= && for found in ./$1; do [ ! -e "$found" ] || echo "$found"; done) ;;
  esac
}

save() {
  [ "$1" ] || return 0 # the step that would have restored it was skipped
  # A commit's hash does not cover uncommitted edits, so such a key must not outlive the run.
  # Outside a repository the hash is empty, and any key may be such a key.
  case $1 in *"${CI_MATRIX_SHA:-}"*) life=once ;; *) life=kept ;; esac
  entry=$store/$life/$CI_MATRIX_JOB/$(checksum "$2")
  lists=$(mktemp -d)
  printf '%s\n' "$2" | while IFS= read -r path; do
    list=files
    case $path in !*) list=excluded path=${path#!} ;; esac
    # shellcheck disable=SC2088
    case $path in
      '~/'*) base=home path=${path#'~/'} ;;
      "$PWD"/*) base=workspace path=${path#"$PWD"/} ;;
      /*) base=root path=${path#/} ;;
      *) base=workspace path=${path#./} ;;
    esac
    touch "$lists/$base.files"
    echo ./.keyed-cache >>"$lists/$base.excluded"
    (cd "$(folder_of $base)" && matches "${path%/}") >>"$lists/$base.$list"
  done
  rm -rf "$entry"
  for base in home root workspace; do
    [ -s "$lists/$base.files" ] || continue
    mkdir -p "$entry"
    tar -cPf "$entry/$base.tar" -C "$(folder_of $base)" -X "$lists/$base.excluded" -T "$lists/$base.files"
    printf '%s\n' "$1" >"$entry/key"
  done
  if [ -d "$entry" ]; then echo "saved the cache $1"; else echo "nothing to save as $1"; fi
}

# Prints the entries for keys $1 and paths $2, best first. Needed jobs' are fresher than our own.
entries() {
  for exact in true false; do
    printf '%s\n' "$1" | while IFS= read -r key; do
      for own in false true; do
        for entry in "$store"/*/*/*; do
          [ -f "$entry/key" ] || continue
          [ -z "$2" ] || [ "${entry##*/}" = "$(checksum "$2")" ] || continue
          case $entry in */"$CI_MATRIX_JOB"/*) $own || continue ;; esac
          case $(cat "$entry/key") in "$key") echo "$entry" ;; "$key"*) $exact || echo "$entry" ;; esac
        done
      done
      if $exact; then break; fi
    done
  done
}

restore() {
  key=$(printf '%s\n' "$2" | head -n 1)
  entry=$(entries "$2" "${3-}" | sed -n 1p)
  hit=
  if [ "$entry" ]; then
    for base in home root workspace; do
      [ ! -f "$entry/$base.tar" ] || tar -xPf "$entry/$base.tar" -C "$(folder_of $base)"
    done
    echo "restored the cache $(cat "$entry/key")"
    if [ "$(cat "$entry/key")" = "$key" ]; then hit=true; else hit=false; fi
  else
    echo "there is no cache $key"
  fi
  printf '%s\n' "$1_HIT=$hit" "$1_KEY=$key" >>"$CI_MATRIX_ENV"
}

case ${1-} in
  save) save "$2" "$3" ;;
  restore) shift && restore "$@" ;;
  require) shift && restore "$@" && [ "$hit" ] ;;
esac
