# The base of Test::Storage and Test::Sink::BigQuery: a fake server from t/lib/standin/, its credentials and controls.
# Starting a server points every credential lookup, of this test and its children, at that server.
package Test::Google;

use v5.36;
use Carp qw(croak);
use HTTP::Tiny ();
use Test::Process;
use Test::Util qw(create_temp_directory from_json get_source_directory read_file to_json wait_until write_file);

my $standin = get_source_directory() . '/t/lib/standin';

# Returns the directory of a Python environment with these packages, which is created on first use.
sub prepare_python_env ($name, @requirements) {
    open my $script, '-|', get_source_directory() . '/contrib/python-env', $name, @requirements or croak $!;
    chomp(my $directory = <$script> // '');
    close $script or croak "cannot install @requirements";
    return $directory;
}

sub start_server ($self, $script) {
    state $python = prepare_python_env(google => split ' ', read_file("$standin/requirements.txt")) . '/bin/python';
    my $server = Test::Process->spawn([$python, '-B', "$standin/$script"], dir => $self->{dir} = create_temp_directory());
    wait_until("the start of $script",
        sub { $server->stdout =~ /\n/ || !$server->is_running && croak $server->stderr });
    %$self = (%$self, %{ from_json($server->stdout) }, server => $server);

    ## no critic (RequireLocalizedPunctuationVars)
    delete @ENV{ 'GOOGLE_APPLICATION_CREDENTIALS', grep { /_proxy$/i } keys %ENV };
    $ENV{CLOUDSDK_CONFIG} = "$self->{dir}/gcloud";
    $ENV{GCE_METADATA_HOST} = $self->{origin} =~ s{^http://}{}r;
    return $self;
}

sub origin ($self) { return $self->{origin} }

# Writes a credentials file, of one of the types in t/lib/standin/tokens.py, and returns its path.
sub write_credentials ($self, $type = 'service_account', %changes) {
    return write_file("$self->{dir}/key-" . ++$self->{keys} . '.json', to_json({%{ $self->{files}{$type} }, %changes}));
}

sub call_control ($self, $path, $body = undef) {
    my $reply = HTTP::Tiny->new->request($body ? 'POST' : 'GET', "$self->{origin}/control/$path",
        $body ? {content => to_json($body)} : {});
    croak "$path: $reply->{content}", $self->{server}->stderr if !$reply->{success};
    return from_json($reply->{content});
}

# Each of the next requests for $subject gets one of @faults.  {} is no fault; a fault with `always` persists.
sub inject_faults ($self, $subject, @faults) { return $self->call_control("faults/$subject", \@faults) }
sub count_pending_faults ($self, $subject) { return scalar @{ $self->call_control("faults/$subject") } }

sub get_history ($self, $subject) { return $self->call_control("seen/$subject") }
sub expire_tokens ($self) { return $self->call_control('expire-tokens', {}) }

1;
