# A child process in its own process group, with its output in files.  The destructor kills the group.
package Test::Process;

use v5.36;
use Carp qw(croak);
use POSIX qw(WNOHANG _exit setpgid);
use Test::Util qw(create_temp_directory read_file wait_until write_file);

my ($output_directory, $spawn_count, %parent_pids);

# Options: dir, env (a hash), stdin (bytes, which come through a pipe), wrapper (a command that executes $command).
sub spawn ($class, $command, %options) {
    my $path_prefix = ($output_directory //= create_temp_directory()) . "/$$-" . ++$spawn_count;
    write_file("$path_prefix.$_") for qw(out err);
    write_file("$path_prefix.in", $options{stdin}) if defined $options{stdin};
    my $pid = fork // croak "cannot fork: $!";
    if (!$pid) {
        eval { _exec_child([@{ $options{wrapper} // [] }, @$command], $path_prefix, %options) } or print {*STDERR} $@;
        _exit(127);
    }
    setpgid($pid, $pid);
    $parent_pids{$pid} = $$;
    return bless {pid => $pid, path_prefix => $path_prefix, command => "@$command"}, $class;
}

sub _exec_child ($command, $path_prefix, %options) {
    setpgid(0, 0);
    local %ENV = (%ENV, %{ $options{env} // {} });
    chdir($options{dir} // '.') or croak "cannot enter $options{dir}: $!";
    open STDOUT, '>>', "$path_prefix.out" or croak $!;
    open STDERR, '>>', "$path_prefix.err" or croak $!;
    if (defined $options{stdin}) {
        close STDIN;
        open STDIN, '-|', 'cat', "$path_prefix.in" or croak $!;
    } else {
        open STDIN, '<', '/dev/null' or croak $!;
    }
    exec { $command->[0] } @$command or croak "cannot run $command->[0]: $!";
}

sub pid ($self) { return $self->{pid} }
sub stdout ($self) { return read_file("$self->{path_prefix}.out") }
sub stderr ($self) { return read_file("$self->{path_prefix}.err") }

sub is_running ($self) {
    local $? = 0;
    $self->{wait_status} = $? if !defined $self->{wait_status} && waitpid($self->{pid}, WNOHANG) > 0;
    return !defined $self->{wait_status};
}

sub signal ($self, $name) {
    kill $name, $self->{pid} if $self->is_running;
    return $self;
}

# Waits for the process to exit, and returns wait_status, exit (undef after a signal), stdout and stderr.
sub finish ($self) {
    eval { wait_until("the end of $self->{command}", sub { !$self->is_running }) } or croak $@, $self->stderr;
    my $status = $self->{wait_status};
    return {
        wait_status => $status,
        exit        => $status & 127 ? undef : $status >> 8,
        stdout      => $self->stdout,
        stderr      => $self->stderr,
    };
}

# Like finish, but a failure is fatal, and only stdout is returned.
sub get_output ($self) {
    my $run = $self->finish;
    croak "$self->{command} ended with wait status $run->{wait_status}:\n$run->{stderr}" if $run->{wait_status};
    return $run->{stdout};
}

sub _kill_group ($pid) {
    return if (delete $parent_pids{$pid} // 0) != $$;
    local ($?, $!) = (0, 0);

    # Once the child has been reaped, a live process with its pid belongs to someone else.
    return if waitpid($pid, WNOHANG) < 0 && kill 0, $pid;
    kill 'KILL', -$pid;
    waitpid $pid, 0;
    return;
}

sub DESTROY ($self) { return _kill_group($self->{pid}) }

# This runs before the temporary directories are removed.
END { _kill_group($_) for keys %parent_pids }

1;
