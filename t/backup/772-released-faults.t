# The upgrade of each state and backup in t/released/ is killed at one step on the disk after another: a write, a sync,
# or a change of a name or a size.  The state stays readable, and the next run gives what an undisturbed upgrade gives.
# The short form takes a sample of the steps.  The long form takes each, and cuts the power after every second kill.
use v5.36;
use Test::More;
use File::Basename qw(basename);
use Test::Chain qw(count_occurrence is_long_run kill_process_group);
use Test::Disk;
use Test::Kafka;
use Test::Process;
use Test::Released qw(create_node feed_stage produce_stage);
use Test::Sink::File;
use Test::Util qw(get_source_directory wait_until);

if (my $skip_reason = Test::Disk::get_skip_reason()) { plan skip_all => $skip_reason }

my $kafka = Test::Kafka->start_mock->create_topic('released', 2);
produce_stage($kafka, $_) for 1 .. 3;

sub is_backup ($fixture) { return $fixture =~ /\.backup\z/ }

sub list_commands ($fixture, $disk) {
    my $needs_restore = is_backup($fixture) && (!-e $disk->path('tillring-state/commit') || -e $disk->path('tillring-state/restoring'));
    return $needs_restore ? ['restore', $fixture] : (), ['run', '--until-end'];
}

# Returns the step at which a process was killed, or undef if the upgrade has fewer steps.  Every other process is killed too.
sub kill_upgrade ($node, $fixture, $disk, $step) {
    $disk->schedule_fault(kill => $step);
    for my $command (list_commands($fixture, $disk)) {
        my $process = $node->spawn(@$command);
        wait_until('the kill or the end', sub { $disk->get_triggered_fault('kill') || !$process->is_running });
        my $fault = $disk->get_triggered_fault('kill') or next;
        kill_process_group($process);
        return $fault;
    }
    $disk->clear_faults;
    return;
}

# Returns the fault, and the results that are compared.
sub upgrade_fixture ($fixture, $step) {
    my $disk = Test::Disk->new(sub ($directory) {
        Test::Process->spawn([qw(tar --extract --file), $fixture], dir => $directory)->get_output if !is_backup($fixture);
    });
    my $node = create_node($kafka)->configure(pipeline => {state => $disk->path('tillring-state')});
    feed_stage($node, $_) for 1 .. 2;
    my $fault = kill_upgrade($node, $fixture, $disk, $step);
    $disk->reboot if is_long_run() && $step % 2;
    my @commands = list_commands($fixture, $disk);
    cmp_ok($node->get_total, '>=', 317.5, "the released totals can be read after $fault") if $fault && @commands == 1;
    like($node->run(@$_)->{exit}, qr/\A[03]\z/, "$_->[0] succeeds") for @commands;
    Test::Sink::File->from_directory($node->path('out'))->assert_equals_export($node, 'the sink equals export', tables => ['sales']);
    my $results = [$node->get_status->{events}, map { $node->export_table($_) } qw(sales stores velocity)];
    $disk->unmount;
    return ($fault, $results);
}

for my $fixture (glob get_source_directory() . '/t/released/*/*.{tar.gz,backup}') {
    subtest basename($fixture) => sub {
        my (undef, $expected) = upgrade_fixture($fixture, 1e6);
        is_deeply([@{ $expected->[0] }{qw(read counted)}], [23, 16], 'an undisturbed upgrade counts each event once');
        my $stride = is_long_run() ? 1 : 40;
        for (my $step = int rand $stride; ; $step += $stride) {    ## no critic (ProhibitCStyleForLoops)
            my ($fault, $results) = upgrade_fixture($fixture, $step);
            is_deeply($results, $expected, "the tables and counters after a kill at step $step");
            last if !$fault;
            count_occurrence($_) for 'kills', 'kills: ' . basename($fixture);
        }
    };
}

done_testing;
