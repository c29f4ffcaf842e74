# Hosts in network namespaces of their own, which reach only each other and the test's servers.
#
#   enter_private_network(qw(kafka database)) or plan skip_all => 'needs permission to mount';
#   my $database = Test::Sink::Postgres->new(get_server_address('database'));
#   my $host = Test::Network->add_host(1);
#   $node->start({wrapper => $host->get_wrapper});
#   $host->disconnect('database');
#
# Each network is a bridge, with one link to every host.  The test itself runs in new network, mount and PID
# namespaces, so the kernel removes its links, processes and temporary files however it ends.
package Test::Network;

use v5.36;
use Carp qw(croak);
use Exporter qw(import);
use Test::Process;

our @EXPORT_OK = qw(enter_private_network get_server_address);

my %subnets;    # by network name

sub _run_command (@command) { return Test::Process->spawn(\@command)->get_output }
sub _run_ip_batch ($options, @lines) { return Test::Process->spawn(['ip', @$options, '-batch', '-'], stdin => join '', map { "$_\n" } @lines)->get_output }

# Executes the test again inside the namespaces, so call it first.  Returns false without the permission.
sub enter_private_network (@networks) {
    if (!delete $ENV{TILLRING_TEST_UNSHARED}) {
        my @unshare = qw(unshare --net --pid --kill-child --mount-proc);
        return if $> != 0 || system(@unshare, 'true') != 0;
        local $ENV{TILLRING_TEST_UNSHARED} = 1;

        # The shell is PID 1, and reaps orphans.
        exec @unshare, 'bash', '-c', '"$@"; exit', 'bash', $^X, $0, @ARGV or croak "cannot run unshare: $!";
    }
    my @private_directories = ('/run/netns', $ENV{TILLRING_TEST_KEEP} ? () : ($ENV{TMPDIR} = '/dev/shm'));    ## no critic (RequireLocalizedPunctuationVars)
    system(qw(mount --mkdir --types tmpfs tmpfs), $_) == 0 or croak "cannot mount a tmpfs on $_" for @private_directories;
    @subnets{@networks} = map { "10.$_.0" } 1 .. @networks;
    _run_ip_batch([], 'link set lo up', map { ("link add name $_ up type bridge", "address add $subnets{$_}.254/24 dev $_") } @networks);
    return 1;
}

sub get_server_address ($network) { return "$subnets{$network}.254" }

# $number is from 1 to 253.
sub add_host ($class, $number) {
    my @networks = keys %subnets;
    _run_ip_batch([], "netns add host$number",
        map { "link add name $_$number up master $_ type veth peer name $_ netns host$number" } @networks);
    _run_ip_batch(['-netns', "host$number"], 'link set lo up', map { ("address add $subnets{$_}.$number/24 dev $_", "link set $_ up") } @networks);
    return bless {number => $number}, $class;
}

sub get_address ($self, $network) { return "$subnets{$network}.$self->{number}" }
sub get_wrapper ($self) { return ['nsenter', "--net=/run/netns/host$self->{number}"] }

# A disabled bridge port drops packets in both directions and keeps its carrier, so neither end gets an error.
sub _set_port_state ($self, $state, @networks) {
    _run_command(qw(bridge link set dev), "$_$self->{number}", state => $state) for @networks ? @networks : keys %subnets;
    return $self;
}

# Both default to every network.
sub disconnect ($self, @networks) { return $self->_set_port_state('disabled', @networks) }
sub reconnect ($self, @networks) { return $self->_set_port_state('forwarding', @networks) }

1;
