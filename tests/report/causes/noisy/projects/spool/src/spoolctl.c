#include <stdio.h>
#include "spool.h"

int main(int argc, char **argv)
{
	char field[64];
	for (size_t i = 1; i < argc; i++) {
		spool_field(argv[i], field, sizeof field);
		puts(field);
	}
	return 0;
}
