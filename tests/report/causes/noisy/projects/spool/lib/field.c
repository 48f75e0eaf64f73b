#include <stdio.h>
#include <string.h>
#include "spool.h"

static int is_error(int code) { return code != SPOOL_OK; }

void spool_field(const char *text, char *out, size_t size)
{
	snprintf(out, size, strchr(text, ',') ? "\"%s\"" : "%s", text);
}
