#include <sys/event.h>
int spool_watch(void) { return kqueue(); }
