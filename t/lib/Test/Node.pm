# One tillring installation in a temporary directory: its settings, its files, its commands and its daemon.
#
#   my $node = Test::Node->new(pipeline => {workers => 2}, 'source tills' => {kind => 'file', path => 'in'});
#   $node->append_events('in/a.jsonl', make_sale(amount => 5));
#   $node->start->wait_for_events(counted => 1);
#   is($node->get_total, '5', 'the sale shows');
#
# Commands run inside the directory, with -c naming its settings, so relative paths and the default state are there.
package Test::Node;

use v5.36;
use Carp qw(croak);
use File::Spec ();
use IO::Socket::UNIX ();
use List::Util qw(all max);
use Math::BigFloat ();
use Test::Process;
use Test::Util qw(append_file create_temp_directory from_csv from_json get_program_path to_json wait_until write_file);

sub new ($class, %sections) {
    my $self = bless {dir => create_temp_directory(), sections => {}}, $class;
    return $self->configure(pipeline => {trigger => '50ms'})->configure(%sections);
}

# Merges sections into the settings file.  undef removes a key or a section.
sub configure ($self, %changes) {
    my $sections = $self->{sections};
    $sections->{$_} = $changes{$_} && {%{ $sections->{$_} // {} }, %{ $changes{$_} }} for keys %changes;
    my $text = '';
    for my $name (grep { $sections->{$_} } sort keys %$sections) {
        my $keys = $sections->{$name};
        $text .= join '', "[$name]\n", map { "$_ = $keys->{$_}\n" } grep { defined $keys->{$_} } sort keys %$keys;
    }
    $self->put_file('tillring.ini', $text);
    return $self;
}

sub path ($self, $name = '.') { return "$self->{dir}/$name" }

# Both return the file's full path.  put_file replaces the file; append_events appends one line for each event.
sub put_file ($self, $name, @bytes) { return write_file($self->path($name), @bytes) }
sub append_events ($self, $name, @events) { return append_file($self->path($name), map { "$_\n" } @events) }

# Starts a command and returns its Test::Process.  A last argument that is a hash holds that class's options.
sub spawn ($self, $command, @arguments) {
    my %options = ref $arguments[-1] eq 'HASH' ? %{ pop @arguments } : ();
    return Test::Process->spawn([get_program_path(), $command, '-c', 'tillring.ini', @arguments],
        dir => $self->{dir}, %options);
}

# Returns the options for spawn under which the first process to reach crash point NAME removes the file points/NAME and
# is killed.  Creates that file for each of @points.
sub enable_crash_points ($self, @points) {
    $self->put_file("points/$_") for @points;
    return {env => {TILLRING_CRASH_POINTS => $self->path('points')}};
}

# run returns wait_status, exit, stdout and stderr.  get_output returns stdout, and dies unless the command succeeds.
sub run ($self, @command) { return $self->spawn(@command)->finish }
sub get_output ($self, @command) { return $self->spawn(@command)->get_output }

sub run_json ($self, @command) { return from_json($self->get_output(@command, '--json')) }
sub get_status ($self) { return $self->run_json('status') }
sub export_table ($self, $table, @arguments) { return from_csv($self->get_output('export', $table, @arguments)) }

# The exact sum of a column of sales, with no trailing zeros, over the rows that match %where.
sub get_total ($self, $column = 'total_sales', %where) {
    my $sum = Math::BigFloat->bzero;
    for my $row (@{ $self->export_table('sales') }) {
        $sum->badd($row->{$column}) if all { $row->{$_} eq $where{$_} } keys %where;
    }
    return $sum->bstr;
}

sub get_socket_path ($self) {
    return File::Spec->rel2abs($self->{sections}{pipeline}{state} // 'tillring-state', $self->{dir}) . '/admin.sock';
}

# Returns the daemon's response on its admin socket, or undef if there is none.
sub send_request ($self, $request) {
    local $SIG{PIPE} = 'IGNORE';
    my $socket = IO::Socket::UNIX->new(Peer => $self->get_socket_path) or return;
    say {$socket} $request;
    my $response = <$socket>;
    return $response ? from_json($response) : undef;
}

sub get_live_status ($self) {
    my $status = $self->send_request('status');
    return $status && $status->{events} ? $status : undef;
}

# Starts the daemon and waits until its admin socket accepts connections.
sub start ($self, @arguments) {
    $self->{daemon} = $self->spawn('run', @arguments);
    $self->wait_for('the admin socket', sub { IO::Socket::UNIX->new(Peer => $self->get_socket_path) });
    return $self;
}

# Starts the daemon as the argument of another command, such as taskset, and waits until it has counted one event.
sub start_under ($self, @command_prefix) {
    $self->{daemon} = Test::Process->spawn([@command_prefix, get_program_path(), qw(run -c tillring.ini)], dir => $self->{dir});
    $self->wait_for('a commit', sub { $self->run('status')->{stdout} =~ /is running.* 1 counted/s });
    return $self;
}

sub daemon ($self) { return $self->{daemon} }
sub read_log ($self) { return $self->{daemon}->stderr }
sub get_worker_pids ($self) { return map { $_->{pid} } @{ $self->get_status->{workers} } }

# Both return the same hash as run.  crash kills only the coordinator.
sub stop ($self) { return $self->{daemon}->signal('TERM')->finish }
sub crash ($self) { return $self->{daemon}->signal('KILL')->finish }

sub restart ($self, @arguments) {
    $self->stop;
    return $self->start(@arguments);
}

# Like wait_until, but dies with the daemon's log as soon as the daemon has exited.
sub wait_for ($self, $description, $condition) {
    my $check_condition = sub {
        my $has_ended = !$self->{daemon}->is_running;
        return $condition->() || $has_ended && croak "the daemon ended before $description";
    };
    return eval { wait_until($description, $check_condition) } || croak $@, $self->read_log;
}

# Waits until each of the event counters is at least as given, and returns the status.
sub wait_for_events ($self, %minimums) {
    my $get_status_if_reached = sub {
        my $status = $self->get_status;
        return (all { $status->{events}{$_} >= $minimums{$_} } keys %minimums) && $status;
    };
    return $self->wait_for('events ' . to_json(\%minimums), $get_status_if_reached);
}

# Appends @events to in/a.jsonl, waits until the daemon has read them, and returns the status.
sub feed_events ($self, @events) {
    my $read_count = $self->get_status->{events}{read};
    $self->append_events('in/a.jsonl', @events);
    return $self->wait_for_events(read => $read_count + @events);
}

# Waits until the timer has backed up every event that is committed, and returns that backup.  A later batch that
# only moves watermarks needs no backup.
sub wait_for_backup ($self) {
    my $batch = max map { $_->{batch} } grep { $_->{events} } @{ $self->run_json('batches')->{batches} };
    my $get_backup_if_done = sub {
        my $backup = $self->get_status->{backup};
        return ($backup->{last}{batch} // 0) >= $batch && !$backup->{running} && $backup->{last};
    };
    return $self->wait_for("a backup of batch $batch", $get_backup_if_done);
}

sub wait_for_log ($self, $pattern) {
    return $self->wait_for("a log line like $pattern", sub { scalar($self->read_log =~ $pattern) });
}

1;
