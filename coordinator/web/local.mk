bin_PROGRAMS += tillring-web
tillring_web_CPPFLAGS = $(AM_CPPFLAGS) $(MICROHTTPD_CFLAGS)
tillring_web_SHORTNAME = web
tillring_web_LDADD = $(LDADD) $(MICROHTTPD_LIBS) $(GOOGLE_LIBS)
tillring_web_SOURCES = \
	coordinator/web/main.c

page_files = $(sort $(wildcard $(addprefix $(srcdir)/coordinator/web/assets/*.,css html js svg)))

# Initialisers for http/assets.c.  "\043" is "#", which make would take for a comment.
web-assets.def: $(page_files) $(CHART_JS) Makefile
	$(AM_V_GEN)embed() { \
		printf '{.name = "%s", .content = {(const char *)(const unsigned char[]){\n\043embed "%s"\n, 0}, %d}},\n' \
			"$$1" "$$2" "$$(wc -c <"$$2")"; }; \
	{ embed chart.min.js "$(abspath $(CHART_JS))"; \
	for path in $(abspath $(page_files)); do embed "$${path##*/}" "$$path"; done; } >$@

BUILT_SOURCES += web-assets.def
CLEANFILES += web-assets.def
EXTRA_DIST += coordinator/web/assets etc/alerts.yml t/web/402-alerts.yml
