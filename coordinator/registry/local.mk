bin_PROGRAMS += tillring-registry
tillring_registry_SOURCES = coordinator/registry/main.c
tillring_registry_LDADD = $(google_ldadd)
