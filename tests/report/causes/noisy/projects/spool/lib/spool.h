#include <stddef.h>
#include "codes.h"
struct spool { char *jobs[4]; int count; };
int spool_push(struct spool *s, const char *name);
int spool_pop(struct spool *s, char *out, size_t size);
void spool_field(const char *text, char *out, size_t size);
