#include <lua5.1/lauxlib.h>
int luaopen_spool(lua_State *L) { return 0; }
