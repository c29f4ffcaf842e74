# After any damage to a stored file, each command either gives the exact result or fails and suggests a restore.
use v5.36;
use Test::More;
use File::Basename qw(basename);
use File::Path qw(remove_tree);
use List::Util qw(any);
use POSIX ();
use Test::Campaign;
use Test::Chain qw(count_occurrence is_long_run pick_random);
use Test::Process;
use Test::Util qw(read_file write_file);

my $page_bytes = POSIX::sysconf(POSIX::_SC_PAGESIZE());
local $ENV{TILLRING_TEST_SINKS} = '';
my $node = Test::Campaign->new(pipeline => {shards => 2, workers => 1, dedupe => '400d', retention => pick_random('400d', 'off')});
$node->reveal_dimension_rows(1);
my $state = $node->path('tillring-state');

sub copy_state ($from, $to) {
    remove_tree($node->path($to));
    Test::Process->spawn([qw(cp -r), $from, $to], dir => $node->path)->get_output;
    return;
}

sub append_input ($count) {
    $node->append_events('amendments/a.jsonl', $node->model->generate_versions(source => 'amendments', split => 'a', count => $count));
    return $node->append_model_events($count, 'a');
}

# Four runs leave old pages and a free list.  The last is killed so that the shards still need its journal.
for my $age (qw(oldest older old)) {
    append_input(500)->add_small_files->run('run', '--until-end');
    copy_state('tillring-state', $age);
}
append_input(200)->put_file('points/committed');
$node->run('run', '--until-end', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
copy_state('tillring-state', 'killed');
$node->assert_final_totals('the undamaged state is exact');
copy_state('tillring-state', 'stopped');
append_input(300);

my @exports = (
    (map { ['export', $_] } qw(sales velocity rejects)),
    [qw(export stores --store S3)],
    [qw(export sales --from 2024-10-01 --to 2024-11-05)],
);

sub is_refusal ($run) { return ($run->{exit} // 0) == 1 && $run->{stderr} =~ /tillring restore/ }

sub classify_outcome ($command, $run) {
    return 'refused' if is_refusal($run);
    return "wait status $run->{wait_status}: $run->{stderr}" if ($run->{exit} // 1) !~ /^[03]\z/;
    return $command eq 'export' ? $run->{stdout} =~ s/after the clock, [^"]+//gr : 'done';
}

# Returns [name, outcome] for each command, except those that depend on a command that failed.
sub collect_outcomes () {
    my @outcomes;
    my $try_command = sub ($name, @command) {
        my $run = $node->run(@command);
        my $outcome = classify_outcome($command[0], $run);
        push @outcomes, [$name, $outcome];
        return $outcome eq 'done';
    };
    remove_tree($node->path($_)) for qw(backups restored);
    mkdir $node->path('backups');
    $try_command->("@$_", @$_) for @exports;
    if ($try_command->('backup', qw(backup backups)) && $try_command->('restore', qw(restore backups --state restored))) {
        $try_command->("restored $_", 'export', $_, qw(--state restored)) for qw(sales velocity);
    }
    if ($try_command->('run', qw(run --until-end))) {
        $try_command->("after a run, @$_", @$_) for @exports;
    }
    return @outcomes;
}

my %expected_outcomes;
for my $base (qw(stopped killed)) {
    copy_state($base, 'tillring-state');
    $expected_outcomes{$base} = {map { @$_ } collect_outcomes()};
    $node->assert_matches_model("a run on the $base state is exact");
    ok(!(any { /^refused|^wait status/ } values %{ $expected_outcomes{$base} }), 'and every command works');
}

sub assert_damage_handled ($base, $kind, $apply_damage) {
    copy_state($base, 'tillring-state');
    my $description = $apply_damage->($base);
    my @outcomes = collect_outcomes();
    my @wrong = grep { $_->[1] ne 'refused' && $_->[1] ne $expected_outcomes{$base}{ $_->[0] } } @outcomes;
    my $refused = any { $_->[1] eq 'refused' } @outcomes;
    count_occurrence($_) for 'damages', "damages: $kind", 'damages: ' . ($refused ? 'refused by some command' : 'harmless');
    ok(!@wrong, "$base, $description: " . ($refused ? 'refused' : 'harmless')) or diag map { "$_->[0]: " . substr($_->[1], 0, 300) . "\n" } @wrong;
    return $refused;
}

sub list_stored_files () {
    return grep { -f && -s } glob "$state/* $state/*/*";
}

my $lmdb_pattern = 'shards/*.mdb';
sub pick_lmdb_file () { return pick_random(glob "$state/$lmdb_pattern") }

sub edit_file ($path, $description, $change) {
    local $_ = read_file($path);
    $change->();
    write_file($path, $_);
    return "$description of " . basename($path);
}

sub corrupt_byte ($path, $offset) {
    my $mask = pick_random(1 << int rand 8, 1 + int rand 255);
    return edit_file($path, "byte $offset ^ $mask", sub { vec($_, $offset, 8) ^= $mask });
}

# LMDB's layout: a page has its flags at byte 10, the ends of its free space at 12, and then its nodes' offsets.
# A meta page has the roots of the free list and of the rows at 80 and 128, and its transaction at 144.
sub parse_lmdb_pages ($path) {
    my @pages = unpack "(a$page_bytes)*", read_file($path);
    my ($meta) = sort { unpack('x144 Q', $b) <=> unpack('x144 Q', $a) } @pages[0, 1];
    my %live_pages;
    my $walk = sub ($number, $tree) {
        my ($flags, $lower) = unpack 'x10 S S', $pages[$number];
        push @{ $live_pages{ $tree // ($flags & 1 ? 'branch' : 'leaf') } }, $number;
        return if !($flags & 1);
        __SUB__->(unpack("x$_ L", $pages[$number]), $tree) for unpack 'x16 S' . ($lower - 16) / 2, $pages[$number];
    };
    $walk->(unpack('x80 Q', $meta), 'free list');
    $walk->(unpack('x128 Q', $meta), undef);
    return (\@pages, \%live_pages);
}

# Corrupts LMDB's structural bytes, since a random offset would nearly always hit row data.
sub corrupt_page_structure ($kind) {
    my $path = pick_lmdb_file();
    my ($pages, $live_pages) = parse_lmdb_pages($path);
    my $number = pick_random(@{ $live_pages->{$kind} });
    my $nodes = (unpack('x12 S', $pages->[$number]) - 16) / 2;
    my $node_offset = unpack 'x' . (16 + 2 * int rand $nodes) . ' S', $pages->[$number];
    my $offset = pick_random(10 + int rand 6, 16 + int rand 2 * $nodes, $node_offset + int rand 8, $node_offset + int rand($kind eq 'free list' ? 48 : 16));
    return corrupt_byte($path, $number * $page_bytes + $offset % $page_bytes);
}

my %damages = (
    'a byte of any file' => sub { my $path = pick_random(list_stored_files()); corrupt_byte($path, int rand -s $path) },
    'any file cut short' => sub {
        my $path = pick_random(list_stored_files(), pick_lmdb_file());
        my $size = pick_random(0, int rand -s $path, $page_bytes * int rand((-s $path) / $page_bytes), (-s $path) - 1);
        edit_file($path, "the first $size bytes", sub { $_ = substr $_, 0, $size });
    },
    'any file removed' => sub { my $path = pick_random(list_stored_files(), pick_lmdb_file()); unlink $path; 'no ' . basename($path) },
    'a meta page'      => sub { corrupt_byte(pick_lmdb_file(), pick_random(0, $page_bytes) + int rand 152) },
    (map { my $kind = $_; ("a $kind page" => sub { corrupt_page_structure($kind) }) } 'branch', 'leaf', 'free list'),
    'a page of zeros or noise' => sub {
        my $path = pick_lmdb_file();
        my $number = pick_random(map { @$_ } @{ (parse_lmdb_pages($path))[1] }{ 'branch', 'leaf', 'free list' });
        my $byte_limit = pick_random(0, 256);
        edit_file($path, "page $number filled", sub { substr $_, $number * $page_bytes, $page_bytes, pack 'C*', map { $byte_limit && rand $byte_limit } 1 .. $page_bytes });
    },
    'an older shard or commit record' => sub ($base) {
        # Until the journal is applied, the previous commit record gives the same state as a crash before the commit point.
        my $age = pick_random(qw(oldest older), $base eq 'stopped' ? 'old' : ());
        my $name = pick_random('commit', pick_lmdb_file() =~ s{^\Q$state\E/}{}r);
        write_file("$state/$name", read_file($node->path("$age/$name")));
        "the $age $name";
    },
);

my $refusal_count = 0;
for my $pattern (('files.mdb', ('shards/*.mdb') x 3) x (is_long_run() ? 2 : 1)) {
    $lmdb_pattern = $pattern;
    $refusal_count += assert_damage_handled(pick_random(qw(stopped killed)), $_, $damages{$_}) for sort keys %damages;
}
cmp_ok($refusal_count, '>', 0, 'some damage was detected');

subtest 'a daemon exits, and does not restart its workers for ever' => sub {
    my @damages = (
        sub { unlink pick_lmdb_file() },
        sub { truncate pick_lmdb_file(), 2 * $page_bytes },
        sub { unlink "$state/files.mdb" },
        sub { truncate "$state/files.mdb", 2 * $page_bytes },
        sub { unlink glob "$state/dimensions/*" },
    );
    for my $apply_damage (@damages) {
        copy_state('stopped', 'tillring-state');
        $apply_damage->();
        my $run = $node->run('run');
        ok(is_refusal($run), 'the daemon refuses the damaged state') or diag "wait status $run->{wait_status}: $run->{stderr}";
    }
};

subtest 'a commit record from before the shards had rows' => sub {
    remove_tree($state);
    $node->put_file('points/epoch-raised');
    $node->run('run', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
    my $first = read_file("$state/commit");
    copy_state('stopped', 'tillring-state');
    write_file("$state/commit", $first);
    ok(is_refusal($node->run(@$_)), "$_->[0] refuses it") for [qw(export sales)], [qw(run --until-end)];
};

subtest 'a newer format' => sub {
    copy_state('stopped', 'tillring-state');
    edit_file("$state/commit", 'the format', sub { s/^tillring commit\n\K./\x63/s });
    for my $command ([qw(export sales)], [qw(run --until-end)], [qw(backup backups)], ['status']) {
        my $run = $node->run(@$command);
        is($run->{exit}, 1, "$command->[0] refuses it");
        like($run->{stderr}, qr/format 99.*newer tillring/, 'the error names the format version');
    }
};

done_testing;
