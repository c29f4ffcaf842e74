# Power cuts during writes that only a large state has: checkpoints of the file index, and long journals.
use v5.36;
use Test::More;
use Test::Chain qw(is_long_run);
use Test::Disk;

if (my $skip_reason = Test::Disk::get_skip_reason()) { plan skip_all => $skip_reason }

my $disk = Test::Disk->new;

subtest 'checkpoints of the file index' => sub {
    my $chain = Test::Chain->new(pipeline => {state => $disk->path('indexed'), shards => 1, workers => 1, trigger => '1h'});

    # The first checkpoint creates files.mdb, and the second updates it.
    for my $checkpoint (1, 2) {
        $chain->add_small_files->put_file('points/index-checkpointed');
        $chain->{daemon} = $chain->spawn(qw(run --until-end), {env => {TILLRING_CRASH_POINTS => $chain->path('points')}});
        is($chain->daemon->finish->{wait_status}, 9, "the run is killed after checkpoint $checkpoint");
        $chain->kill_all_processes;
        $disk->reboot;
        ok(-s $disk->path('indexed/files.mdb'), 'files.mdb survives the power loss');
    }
    my $steps = 0;
    1 while !$chain->add_small_files->run_with_power_loss($disk, $steps += 1 + int rand 20, qw(run --until-end));
    $chain->assert_final_totals('each file counts once');
};

subtest 'journal applies of many transactions' => sub {
    my $large_node = Test::Chain->new(
        pipeline           => {state => $disk->path('large'), shards => 1, workers => 1, memory => '32M', dedupe => 'off'},
        'dimension stores' => undef,
    );
    $large_node->put_file('a.jsonl', $large_node->get_output(qw(generate --count 40000 --span 30d --shuffled)));
    $large_node->get_output(qw(run a.jsonl --state clean));
    my $steps = 0;
    1 while !$large_node->run_with_power_loss($disk, $steps += 1 + int rand(is_long_run() ? 40 : 150), qw(run a.jsonl));
    ok($large_node->get_output(qw(export sales)) eq $large_node->get_output(qw(export sales --state clean)), 'lose and repeat nothing');
};

subtest 'a journal of many chunks that overwrites an older journal' => sub {
    my $large_node = Test::Chain->new(
        pipeline => {state => $disk->path('pieces'), shards => 8, workers => 1, trigger => '1h', batch_events_max => 100_000, dedupe => 'off'},
        'dimension stores' => undef,
    );
    $large_node->put_file("part$_.jsonl", $large_node->get_output(qw(generate --count 100000 --span 30d --shuffled --seed), $_)) for 1, 2;
    $large_node->get_output(qw(run part1.jsonl part2.jsonl --state clean));
    mkdir $large_node->path('points');
    rename $large_node->path('part1.jsonl'), $large_node->path('in/part1.jsonl');
    $large_node->start({env => {TILLRING_CRASH_POINTS => $large_node->path('points')}})->wait_for_events(counted => 100_000);
    $large_node->run_json('pause');
    $large_node->run_json('resume');
    $large_node->put_file('points/committed');
    rename $large_node->path('part2.jsonl'), $large_node->path('in/part2.jsonl');
    $large_node->daemon->finish;
    $large_node->kill_all_processes;
    $disk->reboot;
    cmp_ok((map { -s } glob $disk->path('pieces/journal/*'))[0], '>', 4 << 20, 'is the only copy when the power fails');
    ok($large_node->get_output(qw(export sales)) eq $large_node->get_output(qw(export sales --state clean)), 'the journal is complete');
};

done_testing;
