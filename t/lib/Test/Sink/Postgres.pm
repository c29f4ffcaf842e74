# A private PostgreSQL server, by default on loopback, which is stopped when the test exits.
package Test::Sink::Postgres;

use v5.36;
use parent 'Test::Sink';
use Carp qw(croak);
use Test::Process;
use Test::Sink qw(parse_exact_json);
use Test::Util qw(append_file create_temp_directory from_json reserve_port wait_until write_file);

my ($bin_directory) = reverse sort glob '/usr/lib/postgresql/*/bin/initdb';
$bin_directory =~ s{/initdb\z}{} if $bin_directory;

# PostgreSQL refuses to run as root.
my @as_owner = $> ? () : qw(setpriv --reuid postgres --regid postgres --clear-groups);

my @servers;

sub password ($self) { return 'tide-table-77' }

sub new ($class, $host = '127.0.0.1') {
    croak 'PostgreSQL is not installed; contrib/install-packages test installs it' if !$bin_directory;
    my $self = bless {dir => create_temp_directory(), host => $host, port => reserve_port()}, $class;
    write_file("$self->{dir}/password", $self->password);
    chown((getpwnam 'postgres')[2, 3], $self->{dir}) if @as_owner;
    $self->_spawn(qw(initdb -D data -U shop -A scram-sha-256 --pwfile password -E UTF8 --locale C --no-sync))->get_output;
    append_file("$self->{dir}/data/pg_hba.conf", "host all all samenet scram-sha-256\n");
    push @servers, $self;
    return $self->start;
}

sub _spawn ($self, $program, @arguments) {
    return Test::Process->spawn([@as_owner, "$bin_directory/$program", @arguments], dir => $self->{dir});
}

sub start ($self) {
    my @settings = ("listen_addresses=$self->{host}", qw(unix_socket_directories= fsync=off timezone=UTC));
    my $server = $self->{server} = $self->_spawn(qw(postgres -D data -p), $self->{port}, map { ('-c', $_) } @settings);
    wait_until('PostgreSQL', sub { $server->stderr =~ /ready to accept/ || !$server->is_running && croak $server->stderr });
    return $self;
}

# Its sessions each have a process group of their own, so only the server itself can end them.
sub stop ($self) {
    my $server = delete $self->{server};
    $server->signal('QUIT')->finish if $server;
    return $self;
}

END {
    local $? = 0;
    $_->stop for @servers;
}

sub make_dsn ($self, %changes) {
    my %keys = (host => $self->{host}, port => $self->{port}, dbname => 'postgres', user => 'shop',
        password => $self->password, %changes);
    return join ' ', map { "$_=$keys{$_}" } sort keys %keys;
}

sub make_section ($self) { return {kind => 'postgres', dsn => $self->make_dsn} }

sub spawn_psql ($self, $sql) {
    return Test::Process->spawn(["$bin_directory/psql", '-XqAt', '-v', 'ON_ERROR_STOP=1', $self->make_dsn, '-c', $sql],
        env => {PGCLIENTENCODING => 'UTF8'});
}

sub run_sql ($self, $sql) { return $self->spawn_psql($sql)->get_output =~ s/\n\z//r }

sub read_rows ($self, $name) {
    my $quoted = $name =~ s/"/""/gr;
    my @rows = map { parse_exact_json($_) } split /\n/, $self->run_sql(qq{SELECT to_json(t) FROM "$quoted" t});
    for my $row (@rows) {
        s/\+00:00\z/Z/ for grep { defined } @$row{ grep { /^(?:window_|as_of)/ } keys %$row };
        $_ = from_json($_) for grep { defined && /\A "/ } values %$row;    # names with NUL
    }
    return \@rows;
}

1;
