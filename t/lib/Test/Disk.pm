# A FUSE disk that fails on demand and loses unsynced writes.  t/disk/faulty-disk.c lists the faults.
#
#   my $disk = Test::Disk->new;
#   my $node = Test::Node->new(pipeline => {state => $disk->path('state')});
#   $disk->schedule_fault(cut => 20);
#   wait_until('the cut', sub { $disk->get_triggered_fault('cut') });
#   $disk->reboot;    # once nothing uses it
package Test::Disk;

use v5.36;
use Carp qw(croak);
use File::Path qw(remove_tree);
use IPC::Open2 qw(open2);
use List::Util qw(first);
use Test::Util qw(create_temp_directory get_build_path);

my %mounted;

sub _get_program_path () { return get_build_path('t/disk/faulty-disk') }

# Returns the reason why this disk is unavailable here, or undef.
sub get_skip_reason () {
    return 'libfuse3 was missing at build time' if !-x _get_program_path();
    return eval { __PACKAGE__->new->unmount; 1 } ? undef : 'needs permission to mount FUSE';
}

# $fill_directory, if given, is called with a directory, whose contents the disk then starts with.
sub new ($class, $fill_directory = undef) {
    my $self = bless {dir => create_temp_directory()}, $class;
    mkdir "$self->{dir}/$_" or croak $! for qw(image mount);
    $fill_directory->("$self->{dir}/image") if $fill_directory;
    return $self->_mount;
}

sub path ($self, $name) { return "$self->{dir}/mount/$name" }

sub _mount ($self) {
    my @paths = map { "$self->{dir}/$_" } qw(image mount next);
    $self->{pid} = open2($self->{replies}, $self->{requests}, _get_program_path(), @paths, int rand 2**31);
    $mounted{$self} = $self;
    local $SIG{PIPE} = 'IGNORE';
    return $self->clear_faults;
}

sub unmount ($self) {
    delete $mounted{$self};
    close delete $self->{$_} for qw(requests replies);
    waitpid $self->{pid}, 0;
    return;
}

sub _send_request ($self, $request) {
    say { $self->{requests} } $request;
    push @{ $self->{triggered_faults} }, split ' ', readline($self->{replies}) // croak 'faulty-disk has exited';
    return $self;
}

sub schedule_fault ($self, $fault, $after_steps) { return $self->_send_request("$fault $after_steps") }

# Returns FAULT:STEP:NAME if $fault has triggered since the last clear_faults or reboot, or else undef.
sub get_triggered_fault ($self, $fault) {
    return first { /^$fault:/ } @{ $self->_send_request('ask')->{triggered_faults} };
}

sub clear_faults ($self) {
    $self->_send_request('repair')->{triggered_faults} = [];
    return $self;
}

sub simulate_power_loss ($self) { return $self->_send_request('off') }

sub reboot ($self) {
    $self->simulate_power_loss->unmount;
    remove_tree("$self->{dir}/image");
    rename "$self->{dir}/next", "$self->{dir}/image" or croak $!;
    return $self->_mount;
}

END {
    local ($?, $SIG{PIPE}) = (0, 'IGNORE');
    $_->unmount for values %mounted;
}

1;
