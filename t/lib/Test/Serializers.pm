# Runs the scripts in t/lib/formats/, which use Confluent's serializers, fastavro and Google's protobuf library.
package Test::Serializers;

use v5.36;
use Exporter qw(import);
use Test::Google;
use Test::Process;
use Test::Util qw(get_source_directory read_file);

our @EXPORT_OK = qw(spawn_serializer_script);

sub spawn_serializer_script ($name, @arguments) {
    my $directory = get_source_directory() . '/t/lib/formats';
    state $environment = Test::Google::prepare_python_env(formats => split ' ', read_file("$directory/requirements.txt"));
    return Test::Process->spawn(["$environment/bin/python", '-B', "$directory/$name", @arguments]);
}

1;
