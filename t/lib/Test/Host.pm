# Creates mounts and cgroups that are removed when the test exits.  Each function returns undef where this machine
# or user lacks the permission.
package Test::Host;

use v5.36;
use Exporter qw(import);
use List::Util qw(first);
use Test::Process;
use Test::Util qw(create_temp_directory read_file wait_until write_file);

our @EXPORT_OK = qw(create_cgroup mount_filesystem try_command);

my (@mounts, @cgroups);
my $owner_pid = $$;

sub try_command (@command) { return Test::Process->spawn(\@command)->finish->{wait_status} == 0 }

# Runs the command with a new directory as its last argument, and returns that directory.
sub mount_filesystem (@command) {
    my $directory = create_temp_directory();
    return if $> != 0 || !try_command(@command, $directory);
    unshift @mounts, $directory;
    return $directory;
}

# Creates a child of our own cgroup, so that our limits still hold.  @settings are for version 1 and version 2, each
# as [FILE, CONTENT].  Returns a command prefix that runs a command in the new cgroup.
sub create_cgroup ($controller, @settings) {
    my @lines = map { [split /:/, $_, 3] } split /\n/, read_file('/proc/self/cgroup');
    my $version_1 = first { ",$_->[1]," =~ /,$controller,/ } @lines;
    my $own_membership = $version_1 // first { $_->[1] eq '' } @lines;
    my $directory = "/sys/fs/cgroup/$own_membership->[1]/$own_membership->[2]/tillring-test-$$-" . @cgroups;
    my ($file, $content) = @{ $settings[$version_1 ? 0 : 1] };
    mkdir $directory or return;
    push @cgroups, $directory;
    return if !-e "$directory/$file" || !eval { write_file("$directory/$file", $content) };
    return ['sh', '-c', 'echo $$ >"$0" && exec "$@"', "$directory/cgroup.procs"];
}

sub _remove_cgroup ($directory) {
    my $kill_and_remove = sub {
        kill 'KILL', split /\n/, read_file("$directory/cgroup.procs");
        return rmdir $directory;
    };
    return wait_until("the end of $directory", $kill_and_remove);
}

END {
    local $? = 0;
    if ($$ == $owner_pid) {
        _remove_cgroup($_) for @cgroups;
        system 'umount', '--lazy', $_ for @mounts;
    }
}

1;
