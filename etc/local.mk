# What "make install" puts beside the programs, which must all stay in one directory.

bin_SCRIPTS = tillring-coordinator
completiondir = $(datadir)/bash-completion/completions
unitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
exampledir = $(docdir)/examples
recipedir = $(exampledir)/recipes

dist_man1_MANS = docs/tillring.1
doc_DATA = $(wildcard $(srcdir)/README.md $(srcdir)/docs/*.md $(srcdir)/docs/*.png $(srcdir)/docs/*.svg)
completion_DATA = etc/tillring
dist_sysusers_DATA = etc/tillring.conf
example_DATA = $(wildcard $(srcdir)/etc/*.ini $(srcdir)/etc/*.yaml $(srcdir)/etc/*.yml)
recipe_DATA = $(wildcard $(srcdir)/etc/recipes/*)

EXTRA_DIST += debian docs $(example_DATA) $(recipe_DATA) etc/tillring.bash etc/tillring.service.in
CLEANFILES += $(bin_SCRIPTS) $(completion_DATA)

tillring-coordinator: contrib/start-coordinator
	$(AM_V_GEN)cp $< $@

etc/tillring: etc/tillring.bash
	$(AM_V_GEN)$(MKDIR_P) etc && cp $< $@

# Made only now, since "make install prefix=..." may move the program.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(unitdir)'
	sed 's|@bindir[@]|$(bindir)|g' $(srcdir)/etc/tillring.service.in >'$(DESTDIR)$(unitdir)/tillring.service'

uninstall-local:
	rm -f '$(DESTDIR)$(unitdir)/tillring.service'
