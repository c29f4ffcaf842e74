EXTRA_DIST += contrib

# build-package compiles the tarball.  A header that no local.mk lists would break that, and no other build.
EXTRA_DIST += $(shell cd $(srcdir) && find common coordinator worker -name '*.h' -o -name '*.def')

# For clang-tidy.
.PHONY: print-compile-flags
print-compile-flags:
	@echo $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS)

EXTRA_PROGRAMS = contrib/benchmark/peers/consume-loop
CLEANFILES += $(EXTRA_PROGRAMS)

.PHONY: bench-programs
bench-programs: $(EXTRA_PROGRAMS) t/lib/kafka-tool
