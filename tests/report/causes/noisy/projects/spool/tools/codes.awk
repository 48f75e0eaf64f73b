$2 in seen { printf "%s:%d: %s reuses number %d of %s\n", FILENAME, NR, $1, $2, seen[$2] > "/dev/stderr"; exit 1 }
{ seen[$2] = $1; printf "#define SPOOL_%s %d\n", $1, $2 }
