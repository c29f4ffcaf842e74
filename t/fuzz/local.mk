# Programs for a build configured with --enable-sanitizers: a libFuzzer program for each t/fuzz/*.c, and the ring's
# unit test.  Each links a subset of libtillring.a, so that t/faults/752-sanitizers.t need not compile the rest.

fuzzers = $(patsubst $(srcdir)/t/fuzz/%.c,fuzz-%,$(wildcard $(srcdir)/t/fuzz/*.c))
parser_patterns = common/base/% common/input/% common/registry/% common/schema/% common/serde/% \
	common/settings/% common/state/% coordinator/daemon/dimension/% worker/decode/%
subset_libs = $(AM_LDFLAGS) $(filter-out %.a,$(LDADD)) $(LIBS)
CLEANFILES += $(fuzzers) ring-race-test subset-parsers.a subset-ring.a
EXTRA_DIST += t/fuzz

subset-parsers.a: $(filter $(parser_patterns),$(libtillring_a_OBJECTS))
subset-ring.a: $(filter common/base/% common/ipc/%,$(libtillring_a_OBJECTS))
subset-%.a:
	$(AM_V_AR)rm -f $@ && $(AR) qcs $@ $^

# libFuzzer has no C header that declares LLVMFuzzerTestOneInput().
fuzz-%: t/fuzz/%.c subset-parsers.a
	$(AM_V_CCLD)$(COMPILE) -fsanitize=fuzzer -Wno-missing-prototypes -o $@ $^ $(subset_libs)

ring-race-test: t/unit/ring-test.c subset-ring.a
	$(AM_V_CCLD)$(COMPILE) -o $@ $^ $(subset_libs)

.PHONY: fuzzers
fuzzers: $(fuzzers)
