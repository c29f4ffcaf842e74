# The number of workers and the memory follow the load, the affinity mask and the cgroup.
use v5.36;
use Test::Events qw(make_sale);
use Test::Host qw(create_cgroup);
use Test::More;
use Test::Node;
use Test::Util qw(read_file);

sub create_node (%pipeline) {
    my $node = Test::Node->new(pipeline => \%pipeline, 'source tills' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', make_sale());
    return $node;
}

# Returns the status of a daemon that was started with @command_prefix.
sub get_status_under (@command_prefix) {
    my $node = create_node()->start_under(@command_prefix);
    my $status = $node->get_status;
    $node->stop;
    return $status;
}

sub list_worker_cpus ($status) { return [map { $_->{cpu} } @{ $status->{workers} }] }

subtest 'a backlog' => sub {
    # At two events a batch, the backlog lasts until batch_events_max is removed.
    my $node = create_node(workers => '1..2', batch_events_max => 2);
    is(scalar @{ $node->start->wait_for_events(counted => 1)->{workers} }, 1, 'a range of workers starts at its minimum');

    # A file would wait to be compared with another of the same period, and one split needs only one worker.
    $node->put_file("in/$_.jsonl", (make_sale(store => $_, time => "2024-03-0${_}T10:00:00Z") . "\n") x 100_000) for 6, 8;
    $node->wait_for('a second worker', sub { $node->get_worker_pids == 2 });
    like($node->read_log, qr/following the load from 1 worker to 2/, 'the worker count grows with the load');
    cmp_ok($node->run_json(@$_)->{events}{read}, '<', 200_000, qq{"@$_" does not wait for its end}) for ['scale', 3], ['restart', 0];
    $node->configure(pipeline => {batch_events_max => undef})->run_json('reload');
    $node->wait_for_events(counted => 200_001);
    is($node->get_total, 200_001, 'scaling changes no total');
};

subtest 'an affinity mask' => sub {
    my ($cpu) = read_file('/proc/self/status') =~ /^Cpus_allowed_list:.*?(\d+)$/m;
    is_deeply(list_worker_cpus(get_status_under('taskset', '--cpu-list', $cpu)), [$cpu], 'of one CPU gives one worker, pinned there');
};

subtest 'a CPU quota' => sub {
    my $cgroup_prefix = create_cgroup(cpu => ['cpu.cfs_quota_us', 90_000], ['cpu.max', '90000 100000'])
        or plan skip_all => 'needs a cpu cgroup';
    is_deeply(list_worker_cpus(get_status_under(@$cgroup_prefix)), [undef], 'of under one core gives one worker, not pinned');
};

subtest 'a memory limit' => sub {
    my $cgroup_prefix = create_cgroup(memory => ['memory.limit_in_bytes', '200M'], ['memory.max', '200M'])
        or plan skip_all => 'needs a memory cgroup';
    is(get_status_under(@$cgroup_prefix)->{memory}{budget_bytes}, 100 << 20, 'is halved for the budget');
};

done_testing;
