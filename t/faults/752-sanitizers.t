# A short, seeded run of each fuzzer under ASan and UBSan, and the ring's unit test under TSan.  t/long/fuzz and
# t/long/sanitize are the long forms.
use v5.36;
use Test::More;
use File::Basename qw(basename);
use Test::Process;
use Test::Util qw(create_temp_directory get_source_directory seed_random);

my ($source_directory, $seed) = (create_temp_directory(), seed_random());
note "seed $seed";

# GLib's slice allocator would hide overruns and leaks.  The options of an enclosing make must not reach this one.
sub spawn_in ($directory, @command) {
    return Test::Process->spawn(\@command, dir => $directory, env => {G_SLICE => 'always-malloc', MAKEFLAGS => '', WERROR => ''});
}

# configure refuses a source directory that holds a build, so it runs on a copy.
spawn_in($source_directory, 'sh', '-c', <<'END', 'sh', get_source_directory())->get_output;
tar -c -C "$1" --exclude='*.[oa]' --exclude=.deps --exclude=.dirstamp aclocal.m4 build-aux config.h.in configure \
    configure.ac Makefile.am Makefile.in common contrib coordinator etc t worker main.c | tar -x
END

# Returns the build directory.  --old-file stops make from running automake again on the copy.
sub build_with_sanitizers ($sanitizers, $target) {
    my $directory = create_temp_directory();
    spawn_in($directory, "$source_directory/configure", qw(--quiet --disable-dependency-tracking CC=clang-22 CFLAGS=-g1),
        "--enable-sanitizers=$sanitizers")->get_output;
    spawn_in($directory, qw(make --silent --jobs 2 --old-file Makefile), $target)->get_output;
    return $directory;
}

my $fuzz_directory = build_with_sanitizers('address,undefined,fuzzer-no-link', 'fuzzers');
spawn_in($fuzz_directory, "$source_directory/t/fuzz/unpack-seeds", 'corpus')->get_output;
for my $name (map { basename($_, '.c') } glob "$source_directory/t/fuzz/*.c") {
    my $run = spawn_in($fuzz_directory, "./fuzz-$name", "-seed=$seed", '-runs=2000', "corpus/$name")->finish;
    ok($run->{wait_status} == 0 && $run->{stderr} =~ /^Done 2000 runs/m, "the $name fuzzer reports no error")
        or diag $run->{stderr};
}

my $run = spawn_in(build_with_sanitizers('thread', 'ring-race-test'), './ring-race-test')->finish;
is($run->{wait_status}, 0, 'the ring has no data race') or diag $run->{stderr};
done_testing;
