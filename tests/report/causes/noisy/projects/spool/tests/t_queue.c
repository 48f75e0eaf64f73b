#include <assert.h>
#include <stdio.h>
#include <string.h>
#include "spool.h"

static int number, failed;
static void ok(int pass, const char *what)
{
	printf("%sok %d - %s\n", pass ? "" : "not ", ++number, what);
	failed += !pass;
}

int main(void)
{
	struct spool s = {0};
	char name[16];
	setvbuf(stdout, NULL, _IONBF, 0);
	ok(spool_pop(&s, name, sizeof name) == SPOOL_EMPTY, "pop fails on an empty queue");
	ok(spool_push(&s, "") == SPOOL_BADNAME, "empty name is an error");
	ok(spool_push(&s, NULL) == SPOOL_BADNAME, "null name is an error");
	for (const char *p = "abcd"; *p; p++)
		ok(spool_push(&s, p) == SPOOL_OK, "push");
	ok(spool_push(&s, "extra") == SPOOL_FULL, "overflow is refused");
	spool_pop(&s, name, sizeof name);
	ok(!strcmp(name, "abcd"), "first in, first out");
	while (spool_pop(&s, name, sizeof name) == SPOOL_OK)
		;
	assert(s.count == 0);
	printf("%sok %d - tab in a name is refused # TODO not implemented\n",
	       spool_push(&s, "a\tb") ? "" : "not ", ++number);
	printf("1..%d\n", number);
	return failed != 0;
}
