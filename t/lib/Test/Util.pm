# Utilities for black-box tests: temporary directories, files, polling, and the paths of the source and build trees.
# Text is UTF-8 bytes throughout, in and out, so tests need no "use utf8".
package Test::Util;

use v5.36;
use Carp qw(croak);
use Cpanel::JSON::XS ();
use Cwd qw(abs_path);
use Exporter qw(import);
use File::Basename qw(dirname);
use File::Path qw(make_path);
use File::Temp qw(tempdir);
use IO::Socket::INET ();
use IO::Uncompress::Gunzip qw(gunzip);
use Text::CSV_XS ();
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(append_file create_temp_directory find_shared_data from_csv from_json get_build_path
    get_heap_bytes get_program_path get_source_directory get_timeout_s read_file reserve_port seed_random
    to_json wait_until write_file);

my $source_directory = abs_path(dirname(__FILE__) . '/../../..');
my $program = abs_path($ENV{TILLRING} // "$source_directory/build/tillring");
my $json = Cpanel::JSON::XS->new->canonical->allow_nonref;

# Exiting runs the clean-up that a signal would skip.
$SIG{$_} = sub { exit 1 } for qw(HUP INT PIPE TERM);    ## no critic (RequireLocalizedPunctuationVars)

sub get_source_directory () { return $source_directory }
sub get_program_path () { return $program }
sub get_build_path ($path) { return dirname($program) . "/$path" }

# The time after which a wait counts as a hang.  No assertion depends on a shorter time.
sub get_timeout_s () { return $ENV{TILLRING_TEST_TIMEOUT} // 120 }

# Returns the path of a sample in the optional data directory beside the source tree, or undef.
sub find_shared_data ($name) {
    my $path = "$source_directory/../shared/data/$name";
    return -e $path ? abs_path($path) : undef;
}

# Seeds rand() and returns the seed.  TILLRING_TEST_SEED overrides the default.
sub seed_random () { return srand($ENV{TILLRING_TEST_SEED} // 1) }

# The directory is removed at exit, unless TILLRING_TEST_KEEP is set.
sub create_temp_directory () { return tempdir('tillring-XXXXXX', TMPDIR => 1, CLEANUP => !$ENV{TILLRING_TEST_KEEP}) }

# Returns the process's resident anonymous memory, or 0 if it has exited.
sub get_heap_bytes ($pid) {
    return 1024 * (((eval { read_file("/proc/$pid/status") } // '') =~ /^RssAnon:\s*(\d+)/m)[0] // 0);
}

# The port stays bound, so the kernel gives it to no other test, even while its server is down.  It refuses
# connections until a server that sets SO_REUSEADDR listens there.
sub reserve_port () {
    state @reserved_sockets;
    push @reserved_sockets, IO::Socket::INET->new(LocalAddr => '127.0.0.1', Proto => 'tcp', ReuseAddr => 1) // croak "cannot bind: $!";
    return $reserved_sockets[-1]->sockport;
}

# A .gz file is decompressed.
sub read_file ($path) {
    my $bytes;
    if ($path =~ /\.gz$/) {
        gunzip($path => \$bytes, MultiStream => 1) or croak "cannot unpack $path";
        return $bytes;
    }
    open my $file, '<:raw', $path or croak "cannot read $path: $!";
    $bytes = do { local $/ = undef; <$file> };
    close $file;
    return $bytes;
}

sub _write_bytes ($mode, $path, $bytes) {
    make_path(dirname($path));
    open my $file, "$mode:raw", $path or croak "cannot write $path: $!";
    print {$file} $bytes;
    close $file or croak "cannot write $path: $!";
    return $path;
}

sub write_file ($path, @bytes) { return _write_bytes('>',  $path, join '', @bytes) }
sub append_file ($path, @bytes) { return _write_bytes('>>', $path, join '', @bytes) }

sub to_json ($data) {
    my $text = $json->encode($data);
    utf8::downgrade($text);
    return $text;
}

sub from_json ($text) { return $json->decode($text) }

# Rows as hashes by header.  Numbers stay text, so no digit is lost.
sub from_csv ($text) {
    return Text::CSV_XS::csv(in => \$text, headers => 'auto', binary => 1, decode_utf8 => 0);
}

# Polls $condition and returns its first true value.  Dies with $description on a timeout.
sub wait_until ($description, $condition) {
    my ($deadline, $pause_s) = (time + get_timeout_s(), 0.002);
    while (time < $deadline) {
        my $value = $condition->();
        return $value if $value;
        sleep $pause_s;
        $pause_s *= 1.5 if $pause_s < 0.05;
    }
    croak "timed out waiting for $description";
}

1;
