# Google Cloud Storage on loopback: gcp-storage-emulator from PyPI, with one empty bucket, gs://backups.
#
#   my $storage = Test::Storage->start;
#   $storage->endpoint;                                   # the emulator itself, which needs no credentials
#   $storage->run(put => 'gs://backups/a', stdin => 'x');    # tillring-storage; returns what Test::Process does
#
# `origin` is a proxy for the same objects that requires credentials and injects faults by HTTP method; see Test::Google.
package Test::Storage;

use v5.36;
use parent 'Test::Google';
use Test::Process;
use Test::Util qw(get_build_path);

sub start ($class) { return bless({}, $class)->start_server('storage.py') }
sub endpoint ($self) { return $self->{emulator} }

# Options: endpoint, credentials, and those of Test::Process.
sub run ($self, $verb, $target, %options) {
    my @flags = map { $options{$_} ? ("--$_", $options{$_}) : () } qw(credentials);
    my @command = (get_build_path('tillring-storage'), @flags, '--endpoint', $options{endpoint} // $self->endpoint);
    return Test::Process->spawn([@command, $verb, $target], %options)->finish;
}

sub list_names ($self, $prefix = 'gs://backups/') { return [sort split /\n/, $self->run(list => $prefix)->{stdout}] }

1;
