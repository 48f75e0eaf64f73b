include config.mk
NAME = spool-$(shell cat VERSION)
DIST = configure Makefile VERSION NEWS lib src tests tools doc contrib

all:
	$(MAKE) -C lib
	$(MAKE) -C src
check: all
	$(MAKE) -C tests check
lint: all
	tools/check-tree
install: all
	install -d $(DESTDIR)$(prefix)/bin $(DESTDIR)$(prefix)/lib $(DESTDIR)$(prefix)/share/man/man1
	install src/spoolctl $(DESTDIR)$(prefix)/bin
	install lib/libspool.so $(DESTDIR)$(prefix)/lib
	install -m 644 doc/spoolctl.1 $(DESTDIR)$(prefix)/share/man/man1
	-strip $(DESTDIR)$(prefix)/bin/spoolctl $(DESTDIR)$(prefix)/bin/spoold
clean:
	-rm lib/*.o lib/*.so lib/codes.h src/spoolctl tests/t_queue tests/*.out tests/*.gcda
dist: clean
	tar czvf $(NAME).tar.gz --transform 's,^,$(NAME)/,' $(DIST)
