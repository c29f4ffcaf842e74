# A kill at any step of a recount leaves the old totals or the new, and counting goes on meanwhile.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;
use Test::Recount qw(export_totals format_range make_day_sales);
use Test::Util qw(read_file);

sub create_node () {
    my $node = Test::Node->new(pipeline => {workers => 2, shards => 4}, 'source s' => {kind => 'file', path => 'in'});
    $node->append_events("in/$_.jsonl", make_day_sales($_)) for 4, 5;
    $node->get_output('run', '--until-end');
    $node->append_events('in/corrected.jsonl', map { s/"amount":10\b/"amount":110/r } make_day_sales(5));
    mkdir $node->path('points');
    return $node;
}

sub list_pass_pids ($node) {
    my $pid = $node->daemon->pid;
    return grep { (eval { read_file("/proc/$_/cmdline") } // '') =~ /recounter/ } split ' ', read_file("/proc/$pid/task/$pid/children");
}

sub get_crash_options ($node) { return {env => {TILLRING_CRASH_POINTS => $node->path('points')}} }
my @recount = ('recount', format_range(5), 'in/corrected.jsonl');

# The scratch pipeline is the first to reach the points of an ordinary batch.
my %expected_totals = ('recount-read' => 110, 'recount-compared' => 110, 'recount-merged' => 110, 'recount-committed' => 210,
    'recount-journaled' => 210, 'all-prepared' => 110, 'journal-written' => 210);
for my $point (sort keys %expected_totals) {
    my $node = create_node();
    $node->put_file("points/$point");
    $node->run(@recount, get_crash_options($node));
    ok(!-e $node->path("points/$point"), "a process is killed at $point");
    is($node->get_total, $expected_totals{$point}, 'the totals are the old or the new');
    is($node->run('run', '--until-end')->{exit}, $expected_totals{$point} == 110 ? 1 : 0, 'the file is known exactly if it counts');
    $node->get_output(@recount);
    is($node->get_total, 210, 'the same command completes the correction');
}

subtest 'events that arrive during a recount count once' => sub {
    my $node = Test::Node->new(pipeline => {workers => 2, dedupe => '1h'}, 'source s' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', make_day_sales(5));
    $node->start->wait_for_events(counted => 10);
    $node->configure('source s' => {'field.category' => 'department'})->get_output('reload');
    my ($count, @phases) = (10);
    for (1 .. 3) {
        my $recount = $node->spawn('recount', format_range(5));
        while ($recount->is_running) {
            $node->append_events('in/a.jsonl', make_sale(id => 'live-' . $count++, department => 'new'));
            push @phases, $node->get_status->{recount}{phase} // ();
        }
        is($recount->finish->{exit}, 0, 'the recount ends');
    }
    $node->wait_for_events(counted => $count);
    ok(@phases, 'status shows its progress');
    is_deeply([map { $node->get_total(total_sales => category => $_) } qw(old new)], [0, 45 + $count], 'the totals are exact');
};

subtest 'a pass that does not end holds back no commit' => sub {
    my $node = Test::Node->new(pipeline => {workers => 1}, 'source s' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', make_day_sales(5));
    $node->start->wait_for_events(counted => 10);
    my $count = 10;
    my $count_event = sub {
        $node->append_events('in/a.jsonl', make_sale(id => $count));
        $node->wait_for_events(counted => ++$count);
    };

    # The first pass is stopped while an event arrives, so that a second one must read it under the hold.
    my ($recount, @stopped_pids);
    $node->wait_for('two stopped passes', sub {
        ($recount, @stopped_pids) = $node->spawn('recount', format_range(5)) if !$recount || !$recount->is_running;
        my ($pid) = grep { $_ != ($stopped_pids[-1] // 0) } list_pass_pids($node) or return 0;
        kill 'STOP', $pid;
        push @stopped_pids, $pid;
        return 1 if @stopped_pids == 2;
        $count_event->();
        kill 'CONT', $pid;
        return 0;
    });
    $count_event->() for 1 .. 2;
    ok($recount->is_running, 'events are committed while the last pass is stopped');
    kill 'CONT', @stopped_pids;
    is($recount->finish->{exit}, 0, 'the recount then ends');
    is($node->get_total, 45 + $count, 'and each event counts once');
};

done_testing;
