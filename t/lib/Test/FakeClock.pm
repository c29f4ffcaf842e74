# Gives a node's daemon a wall clock that the test sets, through libfaketime.  The monotonic clock stays real.
#
#   my $clock = Test::FakeClock->new($node);
#   $node->start($clock->get_spawn_options);
#   $clock->set_offset_s(40 * 86_400);
package Test::FakeClock;

use v5.36;
use Carp qw(croak);

sub new ($class, $node) {
    my ($library) = glob '/usr/lib/*/faketime/libfaketimeMT.so.1' or croak 'libfaketime is not installed';
    return (bless {node => $node, library => $library}, $class)->set_offset_s(0);
}

# The rename keeps a process from reading a half-written file.
sub set_offset_s ($self, $offset_s) {
    my $node = $self->{node};
    rename $node->put_file('faketime.new', sprintf "%+d\n", $offset_s), $node->path('faketime') or croak "cannot rename: $!";
    return $self;
}

sub get_spawn_options ($self) {
    return {
        env => {
            LD_PRELOAD                   => $self->{library},
            FAKETIME_TIMESTAMP_FILE      => $self->{node}->path('faketime'),
            FAKETIME_NO_CACHE            => 1,
            FAKETIME_DONT_FAKE_MONOTONIC => 1,
            NO_FAKE_STAT                 => 1,
        }
    };
}

1;
