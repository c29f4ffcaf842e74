# A client of one node's web server.
#
#   my $web = Test::Web->start($node);
#   is($web->get_json('/api/chain')->{stores}, 1);
#   my $stream = $web->open_stream('/api/chain/stream');
#   $stream->wait_for(update => sub ($chain) { $chain->{stores} == 2 });
package Test::Web;

use v5.36;
use Carp qw(croak);
use HTTP::Tiny ();
use IO::Select ();
use IO::Socket::INET ();
use Test::Util qw(from_json get_timeout_s reserve_port);

# Gives the node a [web] section and a source that follows the directory "in", and starts it.
sub start ($class, $node, %web) {
    mkdir $node->path('in');
    my $address = '127.0.0.1:' . reserve_port();
    $node->configure(web => {listen => $address, %web}, 'source tills' => {kind => 'file', path => 'in'});
    return $class->connect_to($node->start, $address, $web{token});
}

# For a node that is already running.
sub connect_to ($class, $node, $address, $token) {
    $node->wait_for('the web server', sub { IO::Socket::INET->new($address) });
    return bless {node => $node, address => $address, token => $token}, $class;
}

sub node ($self) { return $self->{node} }
sub address ($self) { return $self->{address} }
sub url ($self, $path) { return "http://$self->{address}$path" }

# Returns HTTP::Tiny's response.  Only get_json adds the token.
sub get ($self, $path, %headers) {
    my $client = HTTP::Tiny->new(proxy => undef, http_proxy => undef, timeout => get_timeout_s());
    return $client->get($self->url($path), {headers => \%headers});
}

sub get_json ($self, $path) {
    my $response = $self->get($path, $self->{token} ? (Authorization => "Bearer $self->{token}") : ());
    croak "$path gave $response->{status}: $response->{content}" if !$response->{success};
    return from_json($response->{content});
}

# Returns a socket that has sent $bytes.
sub send_bytes ($self, $bytes) {
    my $socket = IO::Socket::INET->new($self->{address}) or croak "cannot connect: $!";
    local $SIG{PIPE} = 'IGNORE';
    $socket->syswrite($bytes);
    return $socket;
}

sub _read_more ($socket, $buffer) {
    IO::Select->new($socket)->can_read(get_timeout_s()) or croak 'timed out waiting for the server to send data or close the connection';
    return sysread $socket, $$buffer, 1 << 16, length $$buffer;
}

# Sends $bytes, and returns all that the server sends before it closes the connection.
sub exchange_bytes ($self, $bytes) {
    my ($socket, $reply) = ($self->send_bytes($bytes), '');
    1 while _read_more($socket, \$reply);
    return $reply;
}

sub open_stream ($self, $path, %headers) {
    my $socket = $self->send_bytes(join "\r\n", "GET $path HTTP/1.1", 'Host: localhost', (map { "$_: $headers{$_}" } keys %headers), '', '');
    return bless {socket => $socket, unread => ''}, ref $self;
}

# For a stream: waits until the server closes it, and returns the bytes that wait_for has not consumed.
sub read_to_end ($self) {
    1 while _read_more($self->{socket}, \$self->{unread});
    return $self->{unread};
}

# For a stream: returns the data of the next event named $name that satisfies $condition.
sub wait_for ($self, $name, $condition = sub { 1 }) {
    my $deadline = time + get_timeout_s();
    while (time < $deadline) {
        while ($self->{unread} =~ s/\A.*?^event: (\w+)\ndata: ([^\n]*)\n\n//ms) {
            my ($event, $data) = ($1, from_json("$2"));
            return $data if $event eq $name && $condition->($data);
        }
        _read_more($self->{socket}, \$self->{unread}) or croak "the stream ended: $self->{unread}";
    }
    croak "timed out waiting for a matching $name";
}

1;
