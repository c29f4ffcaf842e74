# A fake of a Confluent-compatible schema registry, on a loopback port.  t/long/registry tests with a real one.
#
#   my $registry = Test::Registry->start;
#   $registry->add_schema(7, $avro_schema);                      # a Perl structure, or its text
#   $registry->add_schema(8, $proto_text, type => 'PROTOBUF', references => [['a.proto', 'subject', 1]]);
#   $registry->add_version('subject', 1, $proto_text, type => 'PROTOBUF');
#   $registry->stop; $registry->resume;                          # an outage
#
# With the option authorization, start requires that value in the header of that name.
package Test::Registry;

use v5.36;
use Carp qw(croak);
use IO::Socket::INET ();
use POSIX qw(_exit);
use Test::Util qw(create_temp_directory read_file reserve_port to_json write_file);

sub start ($class, %options) {
    return bless({%options, directory => create_temp_directory(), port => reserve_port(), owner_pid => $$}, $class)->resume;
}

sub get_url ($self) { return "http://127.0.0.1:$self->{port}" }

sub _get_reply_path ($self, $path) { return "$self->{directory}/" . unpack 'H*', $path }

sub _add_reply ($self, $path, $schema, %options) {
    my @references = map { +{name => $_->[0], subject => $_->[1], version => $_->[2]} } @{ $options{references} // [] };
    write_file($self->_get_reply_path($path), to_json({schema => ref $schema ? to_json($schema) : $schema,
        references => \@references, $options{type} ? (schemaType => $options{type}) : ()}));
    return $self;
}

# $id is a number or a GUID.
sub add_schema ($self, $id, @schema) { return $self->_add_reply('/schemas/' . ($id =~ /-/ ? 'guids' : 'ids') . "/$id", @schema) }
sub add_version ($self, $subject, $version, @schema) { return $self->_add_reply("/subjects/$subject/versions/$version", @schema) }

sub has_denied_request ($self) { return -e "$self->{directory}/denied" }

sub _choose_reply ($self, $request) {
    my $path = ($request =~ /^GET ([^ ?]*)/)[0] =~ s/%(..)/chr hex $1/ger;
    my $file = $self->_get_reply_path($path);
    return (401, '{"error_code":40101}') if $self->{authorization} && $request !~ /^Authorization: \Q$self->{authorization}\E\r$/m;
    return (200, read_file($file)) if -e $file;
    write_file("$self->{directory}/denied");
    return (404, $path =~ m{^/(?:schemas|subjects)/} ? '{"error_code":40403}' : '{"error_code":404}');
}

sub _serve ($self, $listener) {
    local $SIG{PIPE} = 'IGNORE';
    while (my $client = $listener->accept) {
        my $request = do { local $/ = "\r\n\r\n"; <$client> } // next;
        my ($status, $body) = $self->_choose_reply($request);
        print {$client} "HTTP/1.1 $status Status\r\nConnection: close\r\nContent-Length: " . length($body) . "\r\n\r\n$body";
        close $client;
    }
    return;
}

sub resume ($self) {
    my $listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$self->{port}", ReuseAddr => 1, Listen => 64) // croak "cannot listen: $!";
    $self->{pid} = fork // croak "cannot fork: $!";
    return $self if $self->{pid};
    eval { $self->_serve($listener); 1 } or print {*STDERR} $@;
    return _exit(1);
}

sub stop ($self) {
    my $pid = delete $self->{pid} or return $self;
    kill 'KILL', $pid;
    waitpid $pid, 0;
    return $self;
}

sub DESTROY ($self) {
    local ($?, $!) = (0, 0);
    $self->stop if $self->{owner_pid} == $$;
    return;
}

1;
