# A suspended export or backup must not pin an LMDB snapshot, which would make a running daemon's shards grow.
use v5.36;
use List::Util qw(sum0);
use Test::Events qw(make_sale);
use Test::More;
use Test::Node;
use Test::Process;
use Test::Util qw(get_program_path read_file wait_until);

my ($store_count, $category_count) = (200, 100);
my $node = Test::Node->new(
    pipeline       => {workers => 1, shards => 2, trigger => '10ms', idle => '3650d'},
    'source tills' => {kind => 'file', path => 'in'}
);
my $event_count = 0;

sub commit_events (@events) {
    $node->append_events('in/a.jsonl', @events);
    return $node->wait_for_events(counted => $event_count += @events);
}

sub rewrite_rows ($commit_count) {
    commit_events(map { make_sale(store => "S$_", category => 'c1') } 1 .. $store_count) for 1 .. $commit_count;
    return;
}

sub get_state_bytes () { return sum0 map { -s } glob $node->path('tillring-state/shards/*.mdb') }

sub get_open_shards ($pid) {
    my @children = split ' ', eval { read_file("/proc/$pid/task/$pid/children") } // '';
    return grep { (readlink($_) // '') =~ /\.mdb$/ } map { glob "/proc/$_/fd/*" } $pid, @children;
}

$node->put_file('in/a.jsonl');
$node->start;
commit_events(map { make_sale(store => 'S' . (1 + $_ % $store_count), category => 'c' . int($_ / $store_count)) }
        0 .. $store_count * $category_count - 1);
rewrite_rows(5);

subtest 'an export that is suspended with its reader' => sub {
    my $expected = $node->get_output('export', 'sales');
    my $script = '"$0" export sales -c tillring.ini | { IFS= read -r header; echo "$header"; kill -STOP 0; cat; }';
    my $job = Test::Process->spawn(['sh', '-c', $script, get_program_path()], dir => $node->path);
    my $pid = $job->pid;
    wait_until('the job to stop', sub { read_file("/proc/$pid/stat") =~ /\) T / });
    my @job_pids = split ' ', read_file("/proc/$pid/task/$pid/children");
    wait_until('the export to close its snapshot', sub { !grep { get_open_shards($_) } @job_pids });

    my $state_bytes = get_state_bytes();
    rewrite_rows(15);
    cmp_ok(get_state_bytes(), '<', 1.5 * $state_bytes, 'the state does not grow');
    kill 'CONT', -$pid;
    ok($job->get_output eq $expected, 'and the export prints the commit that it began with');
};

subtest 'a backup that is suspended' => sub {
    my $backup = $node->spawn(backup => $node->path('backups'));
    my $has_started = sub { get_open_shards($backup->pid) || glob $node->path('backups/*') };
    1 until $has_started->() || !$backup->is_running;    # a pause between polls could outlast the backup
    kill 'STOP', -$backup->pid;
    wait_until('the backup to close its snapshot', sub { !get_open_shards($backup->pid) });
    is(scalar(() = glob $node->path('backups/*.backup')), 1, 'is completed meanwhile');
    kill 'CONT', -$backup->pid;
    is($backup->finish->{exit}, 0, 'and exits when it is resumed');
};

done_testing;
