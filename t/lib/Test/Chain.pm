# A Test::Node that is fed by a Test::Model, under settings drawn from rand().  The fault tests share it.
#
#   my $node = Test::Chain->new(pipeline => {workers => 2});
#   $node->append_model_events(500)->start->wait_for_all_events->stop;
#   $node->assert_matches_model('nothing is lost');
package Test::Chain;

use v5.36;
use parent 'Test::Node';
use Carp qw(croak);
use Exporter qw(import);
use Test::Model;
use Test::More;
use Test::Util qw(read_file seed_random wait_until);

our @EXPORT_OK = qw(count_occurrence is_long_run kill_process_group pick_random);

sub pick_random (@choices) { return $choices[rand @choices] }

# t/lib/repeat sets TILLRING_TEST_LONG, and sums the occurrences of each label.
sub is_long_run () { return $ENV{TILLRING_TEST_LONG} }
sub count_occurrence ($label) { return is_long_run() && note "occurrence: $label" }

my $seed = seed_random();
note "seed $seed";
END { diag "to run it again: TILLRING_TEST_SEED=$seed" if $? || !Test::More->builder->is_passing }

sub new ($class, %sections) {
    my ($window_s, $dedupe) = (pick_random(900, 3600, 86_400), $sections{pipeline}{dedupe} // pick_random('400d', 'off'));
    my $self = $class->SUPER::new(
        pipeline => {
            window   => "${window_s}s",
            dedupe   => $dedupe,
            shards   => pick_random(1 .. 5),
            workers  => pick_random(1 .. 3),
            io_uring => pick_random(qw(on off)),
            trigger  => '10ms',
            idle     => '3650d',    # the model's watermarks move with events alone
        },
        'dimension stores' => {path => 'stores.csv'},

        # The model's duplicates can make up a fifth of a small file, which would be refused as a repeat.
        'source files' => {kind => 'file', path => 'in', overlap => 'count'},
    )->configure(%sections);
    $self->{model} = $class->create_model(window_s => $window_s, dedupe => $dedupe ne 'off');
    $self->put_file('stores.csv', $self->{model}->format_stores_csv);
    mkdir $self->path('in');
    return $self;
}

sub create_model ($class, %options) { return Test::Model->new(%options) }
sub model ($self) { return $self->{model} }
sub get_sent_count ($self) { return $self->{model}->get_counters->{read} }

# Each file starts with a unique event, since a file that equals the start of another is skipped as a copy.
sub append_model_events ($self, $count, $file = pick_random(qw(a b c))) {
    my $path = "in/$file.jsonl";
    $self->append_events($path, $self->{model}->generate_unique_event) if !-e $self->path($path);
    $self->append_events($path, $self->{model}->generate_events($count));
    return $self;
}

# Adds enough one-event files that the commit which lists them is followed by a checkpoint to STATE/files.mdb.
sub add_small_files ($self) {
    $self->append_events('in/small/' . ++$self->{small_file_count} . '.jsonl', $self->{model}->generate_unique_event) for 1 .. 400;
    return $self;
}

sub wait_for_all_events ($self) {
    $self->wait_for('every event', sub { (($self->get_live_status // {})->{events}{read} // -1) >= $self->get_sent_count });
    return $self;
}

sub _list_group_pids ($group) {
    my @pids = map { (eval { read_file($_) } // '') =~ /^(\d+) \(.*\) [^Z] \d+ $group / } glob '/proc/[0-9]*/stat';
    return @pids;
}

# Kills a Test::Process with all its children, and waits until none of them has a file open.
sub kill_process_group ($process) {
    kill 'KILL', -$process->pid;
    $process->finish;
    return wait_until('the children to exit', sub { !_list_group_pids($process->pid) });
}

sub kill_all_processes ($self) {
    kill_process_group($self->daemon);
    return $self;
}

# The pids of the daemon and its children.
sub list_pids ($self) { return _list_group_pids($self->daemon->pid) }

# Exit status 3 means that the run completed and rejected some events.
sub _is_success ($run) { return ($run->{exit} // 1) =~ /^[03]\z/ }

# Runs a command, and cuts the power of the Test::Disk after $steps or else at its exit.  Returns whether it succeeded.
sub run_with_power_loss ($self, $disk, $steps, @command) {
    $disk->schedule_fault(cut => $steps);
    my $process = $self->{daemon} = $self->spawn(@command);
    wait_until('the cut or the end', sub { $disk->get_triggered_fault('cut') || !$process->is_running });
    croak $process->stderr if !$disk->get_triggered_fault('cut') && !_is_success($process->finish);
    count_occurrence("cuts in or after a $command[0] command");
    $self->kill_all_processes;
    $disk->reboot;
    return _is_success($process->finish);
}

sub export_tables ($self) { return Test::Model::export_tables($self) }
sub normalize_counters ($self, $counters) { return $counters }

sub assert_matches_model ($self, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    my $counters = $self->{model}->get_counters;
    return is_deeply(
        [$self->export_tables, scalar @{ $self->export_table('rejects') }, $self->normalize_counters(Test::Model::read_counters($self))],
        [$self->{model}->compute_tables, $counters->{rejected}, $self->normalize_counters($counters)], $name);
}

# Reads the remaining input in a bounded run, and compares all tables and counters with the model.
sub assert_final_totals ($self, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    my $run = $self->run('run', '--until-end');
    return ok(_is_success($run), 'a last run succeeds') ? $self->assert_matches_model($name) : diag $run->{stderr};
}

1;
