# contrib/start-coordinator.
use v5.36;
use File::Path qw(remove_tree);
use Test::Events qw(make_sale);
use Test::Host qw(mount_filesystem);
use Test::More;
use Test::Node;
use Test::Process;
use Test::Util qw(create_temp_directory get_program_path get_source_directory read_file);

my $node = Test::Node->new(pipeline => {state => 'tillring-state'}, 'source tills' => {kind => 'file', path => 'in'});
$node->append_events('in/a.jsonl', make_sale());
my %env = (TILLRING => get_program_path(), XDG_STATE_HOME => $node->path('notes'), LIBMOUNT_FSTAB => $node->put_file('fstab'));

sub run_script (@arguments) {
    my @command = (get_source_directory() . '/contrib/start-coordinator', @arguments, '-c', $node->path('tillring.ini'));
    return Test::Process->spawn(\@command, env => \%env)->finish;
}

sub assert_result ($run, $exit, $pattern, $name) {
    return like("$run->{exit}: $run->{stdout}$run->{stderr}", qr/\A$exit: .*$pattern/s, $name);
}

# The daemon leaves our process group, so it must be stopped explicitly.
END {
    local $? = 0;
    run_script('stop');
}

assert_result(run_script('status'), 3, 'no tillring state', 'status, before anything');
assert_result(run_script('start'),  0, 'is running on',     'a state beside the settings is created without --first-start');
is($node->get_status->{state}, 'running', 'and is ready when the script returns');
my $pid = $node->get_status->{pid};
assert_result(run_script('status'), 0, 'is running and healthy', 'status');
assert_result(run_script('start'),  0, 'already running',        'a second start does no harm');

$node->configure(pipeline => {wrokers => 2});
assert_result(run_script('restart'), 2, 'did you mean "workers"', 'a restart checks the settings');
$node->configure(pipeline => {wrokers => undef});
is($node->get_status->{pid}, $pid, 'invalid settings leave the daemon running');
assert_result(run_script('restart'), 0, 'Stopped.*is running', 'restart');
isnt($node->get_status->{pid}, $pid, 'replaces the daemon');
like(read_file(glob $node->path('notes/tillring/*.log')), qr/running on.*stopped at.*running on/s, 'the log is kept across restarts');

assert_result(run_script('stop'),   0, 'Stopped',     'stop');
assert_result(run_script('status'), 3, 'is stopped',  'status reports the stop');
assert_result(run_script('stop'),   0, 'not running', 'and can be repeated');

remove_tree($node->path('tillring-state'));
assert_result(run_script('start'), 1, 'was there at the last start.*--first-start', 'a state that has vanished is not made anew');
ok(!-e $node->path('tillring-state'), 'the state directory is not created');

$node->configure(pipeline => {backup_to => 'kept'})->get_output(qw(run --until-end));
remove_tree($node->path('tillring-state'));
assert_result(run_script('start', '--restore'), 0, 'is running', '--restore restores the missing state');
is($node->get_status->{events}{counted}, 1, 'with its events');
run_script('stop');
$node->put_file('tillring-state/commit', 'junk');
assert_result(run_script('status'), 4, 'commit', 'a state that cannot be read is not called stopped');

my $unmounted = create_temp_directory();
$node->configure(pipeline => {state => "$unmounted/state"});
assert_result(run_script('start'), 1, 'no state in.*mount it', 'no state is created where a mount may be missing');
$node->put_file('fstab', "/dev/none $unmounted ext4 defaults 0 0\n");
assert_result(run_script('start', '--first-start'), 1, 'in fstab but is not mounted', '--first-start is refused where an fstab entry is not mounted');
$node->put_file('fstab');
assert_result(run_script('start', '--first-start'), 0, 'is running', '--first-start works otherwise');
run_script('stop');

SKIP: {
    my $disk = mount_filesystem(qw(mount -t tmpfs none)) or skip 'needs permission to mount', 1;
    $node->configure(pipeline => {state => "$disk/state"});
    assert_result(run_script('start'), 0, 'is running', 'a mounted disk needs no --first-start');
    run_script('stop');
}

$node->configure(pipeline => {state => 'other'}, 'dimension stores' => {path => 'absent.csv'});
assert_result(run_script('start'), 1, 'absent\.csv.*did not start', 'a daemon that cannot start gives its reason');

done_testing;
