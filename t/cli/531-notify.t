# The daemon's notifications to a service manager, received on the test's own socket.
use v5.36;
use IO::Socket::UNIX ();
use Socket qw(MSG_DONTWAIT SOCK_DGRAM);
use Test::Events qw(make_sale);
use Test::More;
use Test::Node;
use Test::Util qw(wait_until);

my $node = Test::Node->new('source tills' => {kind => 'file', path => 'in'});
$node->append_events('in/a.jsonl', make_sale());

for my $address ($node->path('notify'), "\@tillring-test-$$") {
    my $socket = IO::Socket::UNIX->new(Type => SOCK_DGRAM, Local => $address =~ s/^@/\0/r);
    my %message_counts;
    my $wait_for_message = sub ($message, $count_min = 1) {
        my $has_arrived = sub {
            my $datagram;
            $message_counts{$datagram}++ while defined recv $socket, $datagram, 100, MSG_DONTWAIT;
            return ($message_counts{$message} // 0) >= $count_min;
        };
        return wait_until($message, $has_arrived);
    };
    $node->{daemon} = $node->spawn('run', {env => {NOTIFY_SOCKET => $address, WATCHDOG_USEC => 400_000}});
    $wait_for_message->('READY=1');
    is($node->get_status->{state}, 'running', 'the daemon is running when it sends READY');
    $node->get_output(restart => 0);
    $wait_for_message->('WATCHDOG=1', 3);
    ok(!$message_counts{'STOPPING=1'}, 'a running daemon sends WATCHDOG but not STOPPING');
    is($node->stop->{exit}, 0, 'the daemon stops cleanly');
    $wait_for_message->('STOPPING=1');
    is_deeply([@message_counts{qw(READY=1 STOPPING=1)}], [1, 1], 'READY and STOPPING are sent once each');
}

done_testing;
