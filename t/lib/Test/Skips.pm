# Declares each reason for which a test may be skipped, with a check that the prerequisite is really absent.
# A skip with another reason, or whose prerequisite is present, is unexpected: Test::Formatter fails CI on it.
package Test::Skips;

use v5.36;
use List::Util qw(any);
use Test::Util qw(find_shared_data read_file);

my %capability_bits = (CAP_SETPCAP => 8, CAP_SYS_ADMIN => 21);

sub _has_capability ($name) {
    my ($low_bits) = read_file('/proc/self/status') =~ /^CapEff:\s*\w*(\w{8})$/m;
    return hex($low_bits) >> $capability_bits{$name} & 1;
}

sub _can_mount () { return $> == 0 && _has_capability('CAP_SYS_ADMIN') }

# In version 2, a child cgroup has only the controllers that its parent delegates.
sub _can_create_cgroup ($controller) {
    my $memberships = read_file('/proc/self/cgroup');
    my ($hierarchy, $path) = $memberships =~ /^\d+:((?:\w+,)*$controller(?:,\w+)*):(.*)$/m;
    use filetest 'access';    # sees a read-only mount, even as root
    return -w "/sys/fs/cgroup/$hierarchy/$path" if $hierarchy;
    my $directory = '/sys/fs/cgroup/' . (($memberships =~ /^0::(.*)$/m)[0] // '');
    my $name = $controller eq 'blkio' ? 'io' : $controller;
    return -w $directory && any { $_ eq $name } split ' ', eval { read_file("$directory/cgroup.subtree_control") } // '';
}

my %is_available = (
    'needs the optional shared data'   => sub { find_shared_data('journey') },
    'needs a build without sanitizers' => sub { !$ENV{TILLRING_TEST_SANITIZED} },
    'needs root'                       => sub { $> == 0 },
    'needs CAP_SETPCAP'                => sub { _has_capability('CAP_SETPCAP') },
    'needs permission to mount'        => \&_can_mount,
    'needs a loop device'              => sub { _can_mount() && -w '/dev/loop-control' },
    'needs permission to mount FUSE'   => sub { _can_mount() && open my $device, '+<', '/dev/fuse' },
    map { my $controller = $_; ("needs a $controller cgroup" => sub { _can_create_cgroup($controller) }) } qw(blkio cpu memory),
);

sub is_expected ($reason) { return exists $is_available{$reason} && !$is_available{$reason}->() }

1;
