# "make check" runs the cmocka programs and t/*/*.t.  Those in t/broker/ and t/google/ need servers that Debian lacks,
# and are left to "contrib/test --all".

check_PROGRAMS += $(unit_tests) t/lib/kafka-tool

all_scripts = $(sort $(wildcard $(srcdir)/t/*/*.t))
server_scripts = $(filter $(srcdir)/t/broker/% $(srcdir)/t/google/%,$(all_scripts))

EXTRA_DIST += t/corrections/debezium.pl
EXTRA_DIST += t/install t/released t/lib/Test t/lib/repeat t/long t/spin t/cli/public-names.txt $(all_scripts)

PROVE = TILLRING='$(abs_builddir)/tillring' CMOCKA_MESSAGE_OUTPUT=TAP PERL5LIB='$(abs_srcdir)/t/lib' prove
# One job more than there are cores, since most tests spend much of their time waiting for a daemon or a broker.
PROVE_FLAGS = --jobs $$(($$(nproc) + 1)) --merge --formatter Test::Formatter

# The slowest tests start first, so that no core is idle at the end.
fault_scripts = $(filter $(srcdir)/t/faults/%,$(all_scripts))
PROVE_TESTS = $(if $(PROVE_ALL),$(server_scripts)) $(fault_scripts) \
	$(filter-out $(server_scripts) $(fault_scripts),$(all_scripts)) $(addprefix ./,$(unit_tests))

# Automake's own harness needs the list of tests when the Makefile is generated, so prove runs them instead.
check-local: $(bin_PROGRAMS) $(check_PROGRAMS)
	@$(PROVE) $(PROVE_FLAGS) $(PROVE_TESTS)
