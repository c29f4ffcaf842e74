# What a release stored opens whole: each state and backup in t/released/ gives the tables that the release exported,
# and counting continues from it.
use v5.36;
use Test::More;
use File::Basename qw(basename);
use Test::Kafka;
use Test::Process;
use Test::Released qw(create_node feed_stage produce_stage snapshot_tables);
use Test::Util qw(from_json get_source_directory read_file);

my $kafka = Test::Kafka->start_mock->create_topic('released', 2);
produce_stage($kafka, $_) for 1 .. 3;

sub extract_state ($archive) {
    my $node = create_node($kafka);
    Test::Process->spawn([qw(tar --extract --file), $archive], dir => $node->path)->get_output;
    return $node;
}

# A later release may add columns and counters, but must keep each that the fixture has.
sub project_onto ($expected, $actual) {
    return [map { project_onto($expected->[$_], $actual->[$_]) } keys @$actual] if ref $expected eq 'ARRAY';
    return {map { $_ => project_onto($expected->{$_}, $actual->{$_}) } keys %$expected} if ref $expected eq 'HASH';
    return $actual;
}

sub assert_tables ($node, $json_path) {
    my $expected = from_json(read_file($json_path));
    return is_deeply(project_onto($expected, snapshot_tables($node)), $expected, 'every table and counter is as the release exported it');
}

sub assert_counting_continues ($node) {
    feed_stage($node, $_) for 1 .. 3;
    $node->append_events('in/growing.jsonl', (split /\n/, read_file($node->path('in/growing.jsonl')))[1]);
    my $run = $node->run('run', '--until-end');
    is($run->{exit}, 3, 'a run ends with the new rejects') or diag $run->{stderr};
    like($run->{stderr}, qr/sales is not the table that was written before/, 'the sink cursor is read');
    $node->get_output('run', '--until-end');
    is_deeply([$node->get_total, @{ $node->get_status->{events} }{qw(read counted duplicate rejected)}], ['952.5', 31, 21, 4, 6],
        'file positions, Kafka offsets and dedupe fingerprints are kept');
    is($node->get_total('total_sales', category => 'fruit', region => 'South'), 12, 'the dimensions apply');
    return;
}

for my $release (grep { -d } glob get_source_directory() . '/t/released/*') {
    for my $state (qw(stopped killed)) {
        subtest "the $state state of " . basename($release) => sub {
            my $node = extract_state("$release/$state.tar.gz");
            assert_tables($node, "$release/$state.json");
            assert_counting_continues($node);
        };
    }
    subtest 'the backup of ' . basename($release) => sub {
        my $node = create_node($kafka);
        $node->get_output('restore', glob "$release/*.backup");
        assert_tables($node, "$release/stopped.json");
        assert_counting_continues($node);
    };
    subtest 'the killed state of ' . basename($release) . ' depends on its journal' => sub {
        my $node = extract_state("$release/killed.tar.gz");
        unlink glob $node->path('tillring-state/journal/*');
        my $run = $node->run('export', 'sales');
        is($run->{exit}, 1, 'export fails without the journal');
        like($run->{stderr}, qr/damaged.*journal/, 'and names the journal');
    };
    for my $point (qw(epoch-raised shard-recovered all-prepared committed)) {
        subtest 'the upgrade of ' . basename($release) . " is killed at $point" => sub {
            my $node = extract_state("$release/killed.tar.gz");
            feed_stage($node, $_) for 1 .. 2;
            $node->put_file("points/$point");
            $node->run('run', '--until-end', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
            ok(!-e $node->path("points/$point"), 'a process is killed there');
            $node->run('run', '--until-end');
            is_deeply([$node->get_total, $node->get_status->{events}{read}], [935, 23], 'each event counts once');
        };
    }
}

done_testing;
