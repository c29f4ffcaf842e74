"""The benchmark behind contrib/bench.  docs/performance.md gives its method."""
