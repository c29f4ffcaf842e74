# A file sink's directory, behind a symlink.  While the sink is stopped, the symlink points to a regular file.
package Test::Sink::File;

use v5.36;
use parent 'Test::Sink';
use Carp qw(croak);
use File::Basename qw(basename);
use Test::Sink qw(parse_exact_json);
use Test::Util qw(create_temp_directory read_file write_file);

sub new ($class) {
    my $root = create_temp_directory();
    write_file("$root/file");
    mkdir "$root/directory" or croak $!;
    return bless({path => "$root/out"}, $class)->start;
}

# For a directory that is never made unavailable.
sub from_directory ($class, $path) { return bless {path => $path}, $class }

sub path ($self) { return $self->{path} }
sub make_section ($self) { return {kind => 'file', path => $self->{path}} }

sub list_files ($self, $name) {
    my @files = sort grep { basename($_) =~ /^\Q$name\E-.*\.jsonl\z/ } glob "$self->{path}/*";
    return @files;
}

sub read_rows ($self, $name) {
    return [map { parse_exact_json($_) } map { split /\n/, read_file($_) } $self->list_files($name)];
}

sub _set_link_target ($self, $target) {
    symlink $target, "$self->{path}.new" or croak $!;
    rename "$self->{path}.new", $self->{path} or croak $!;
    return $self;
}

sub stop ($self) { return $self->_set_link_target('file') }
sub start ($self) { return $self->_set_link_target('directory') }

1;
