# Follows docs/first-hour.md: saves its files, runs its commands, and compares their output with the page's.
use v5.36;
use File::Basename qw(dirname);
use Test::More;
use Test::Util qw(append_file create_temp_directory get_program_path get_source_directory read_file);

my $directory = create_temp_directory();
my %files     = (csv => 'sales.csv', ini => 'tillring.ini');
local $ENV{PATH} = dirname(get_program_path()) . ":$ENV{PATH}";

sub run_command ($command) {
    open my $pipe, '-|', 'sh', '-c', qq{cd "\$0" && $command 2>&1}, $directory or BAIL_OUT("sh: $!");
    my $output = join '', readline $pipe;
    close $pipe;
    return $output;
}

# A line of three dots stands for any lines.
sub check_transcript ($transcript) {
    for my $step (grep { length } split /^\$ /m, $transcript) {
        my ($command, $expected) = split /\n/, $step, 2;
        my $pattern = join '(?:.*\n)*', map { quotemeta } split /^\.\.\.\n/m, $expected, -1;
        like(run_command($command), qr/\A$pattern\z/, $command);
    }
    return;
}

my $page = read_file(get_source_directory() . '/docs/first-hour.md');
while ($page =~ /^```(\w+)\n(.*?)^```$/gms) {
    my ($language, $text) = ($1, $2);
    $language eq 'console' ? check_transcript($text) : append_file("$directory/$files{$language}", $text);
}
like(run_command('tillring settings -c tillring.ini'), qr/kafka-1:9092/, 'the Kafka settings are valid');
done_testing;
