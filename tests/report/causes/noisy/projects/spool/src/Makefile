include ../config.mk
spoolctl: spoolctl.c ../lib/libspool.so
	$(CC) $(CFLAGS) -I../lib -o $@ spoolctl.c -L../lib -lspool
