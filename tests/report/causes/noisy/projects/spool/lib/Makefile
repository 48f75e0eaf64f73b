include ../config.mk
OBJS = queue.o field.o
libspool.so: $(OBJS)
	$(CC) $(CFLAGS) -shared -o $@ $(OBJS)
%.o: %.c spool.h codes.h
	$(CC) $(CFLAGS) -fPIC -I.. -c $<
codes.h: codes.def
	awk -f ../tools/codes.awk $< > $@
