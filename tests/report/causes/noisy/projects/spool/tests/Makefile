include ../config.mk
export LD_LIBRARY_PATH = ../lib
check: t_queue
	./run-tests
t_queue: t_queue.c
	$(CC) $(CFLAGS) -I../lib -o $@ $< -L../lib -lspool
