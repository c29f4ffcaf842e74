# No client of the admin socket can harm the daemon, and only the daemon's user can connect.
use v5.36;
use IO::Socket::UNIX ();
use POSIX qw(EACCES _exit setuid);
use Test::Events qw(make_sale);
use Test::More;
use Test::Node;
use Test::Util qw(from_json seed_random);

note 'seed ', seed_random();
local $SIG{PIPE} = 'IGNORE';

my $node = Test::Node->new('source tills' => {kind => 'file', path => 'in'});
$node->append_events('in/a.jsonl', make_sale());
$node->start->wait_for_events(counted => 1);
my @pids = $node->get_worker_pids;
my $event_count = 1;

sub connect_socket () { return IO::Socket::UNIX->new(Peer => $node->get_socket_path) // BAIL_OUT("cannot connect: $!") }

sub send_request ($bytes) {
    my $socket = connect_socket();
    print {$socket} $bytes;
    shutdown $socket, 1;
    return from_json(scalar <$socket>);
}

sub assert_still_counting ($after) {
    $node->append_events('in/a.jsonl', make_sale());
    return is($node->wait_for_events(counted => ++$event_count)->{events}{counted}, $event_count, "the daemon still counts after $after");
}

is(send_request($_)->{events}{counted}, 1, 'a line is answered however it ends') for "status\n", "status\r\n", 'status';
like(send_request("statsu\n")->{error},       qr/did you mean "status"/,  'a misspelt command gets a suggestion');
like(send_request("export sales\n")->{error}, qr/not an admin command/,   'other commands are not served');
like(send_request("scale -1\n")->{error},     qr/must be a number from/,  'arguments are checked');
like(send_request("backup ''\n")->{error},    qr/a directory or under gs:/, 'empty arguments are checked');

my @invalid_requests = ("\n", "\0\n", "'\n", "\xff\xfe\n", "%s%n\n", "restart\n", map { pack 'C*', map { rand 256 } 0 .. rand 300 } 1 .. 200);
is(scalar(grep { send_request($_)->{error} } @invalid_requests), scalar @invalid_requests, 'junk gets an error each time');
assert_still_counting('junk');

my ($endless_socket, $sent_bytes) = (connect_socket(), 0);
while (my $written = syswrite $endless_socket, 'x' x 65_536) {
    last if ($sent_bytes += $written) > 1 << 26;
}
cmp_ok($sent_bytes, '<', 1 << 22, 'an endless line is cut off');
assert_still_counting('an endless line');

my @stalled = map { connect_socket() } 1 .. 300;
syswrite $stalled[$_], $_ % 2 ? 'stat' : "shards\n" for keys @stalled;
assert_still_counting('clients that neither finish nor read');
cmp_ok(scalar(() = glob '/proc/' . $node->daemon->pid . '/fd/*'), '<', 200, 'the daemon closes some stalled connections');
syswrite connect_socket(), $_ for "resume\n", 'backup ' . $node->path('kept') . "\n";
$node->wait_for_log(qr/backed up to/);
assert_still_counting('clients that leave before their answer');
is_deeply([$node->get_worker_pids], \@pids, 'no worker was disturbed');

is((stat $node->get_socket_path)[2] & oct 777, oct 600, 'the socket is for its owner only');
SKIP: {
    skip 'needs root', 2 if $> != 0;
    my $connect_as_nobody = sub {
        my $pid = fork // BAIL_OUT("cannot fork: $!");
        if (!$pid) {
            setuid(65_534);
            my $socket = IO::Socket::UNIX->new(Peer => $node->get_socket_path) or _exit(0 + $!);
            syswrite $socket, "status\n";
            _exit(sysread($socket, my $reply, 1) ? 0 : 200);
        }
        waitpid $pid, 0;
        return $? >> 8;
    };
    chmod oct 755, $node->path, $node->path('tillring-state');
    is($connect_as_nobody->(), EACCES, 'another user cannot connect, even through open directories');
    chmod oct 666, $node->get_socket_path;
    is($connect_as_nobody->(), 200, 'and gets no answer if the socket is opened up by mistake');
}
is($node->stop->{exit}, 0, 'the daemon stops cleanly');

my $long_path_node = Test::Node->new(pipeline => {state => join '/', ('a long name ' x 15 . 'é') x 5},
    'source tills' => {kind => 'file', path => $node->path('in')});
$long_path_node->{daemon} = $long_path_node->spawn('run');
$long_path_node->wait_for('an answer', sub { $long_path_node->run('status')->{stdout} =~ /is running.* $event_count counted/s });
like($long_path_node->get_output('stop'), qr/^Stopped/, 'a state path far longer than a socket address works');

done_testing;
