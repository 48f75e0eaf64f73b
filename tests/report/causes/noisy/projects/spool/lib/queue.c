#include "config.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "spool.h"
#ifndef HAVE_PLEDGE
#warning "no sandbox on this platform"
#endif

int spool_push(struct spool *s, const char *name)
{
	if (!name || !*name) {
		fprintf(stderr, "spool: error: invalid job name\n");
		return SPOOL_BADNAME;
	}
	if (s->count == sizeof s->jobs / sizeof *s->jobs) {
		fprintf(stderr, "spool: cannot queue %s: No space left in queue\n", name);
		return SPOOL_FULL;
	}
	s->jobs[s->count++] = strdup(name);
	return SPOOL_OK;
}

int spool_pop(struct spool *s, char *out, size_t size)
{
	int saved_errno;
	if (!s->count)
		return SPOOL_EMPTY;
	snprintf(out, size, "%s", s->jobs[0]);
	free(s->jobs[0]);
	memmove(s->jobs, s->jobs + 1, --s->count * sizeof *s->jobs);
	return SPOOL_OK;
}
