include ../config.mk
all: watch.o lua.o manual.html
manual.html:
	asciidoctor -o $@ ../NEWS
