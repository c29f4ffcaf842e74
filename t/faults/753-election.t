# Spin finds no total that goes back in the model of the election, and finds one whenever a safeguard is removed.
use v5.36;
use Test::More;
use Test::Process;
use Test::Util qw(create_temp_directory get_source_directory read_file);

my $model = get_source_directory() . '/t/spin/election.pml';

sub search_without ($safeguard) {
    my $directory = create_temp_directory();
    my @commands = (['spin', "-DWITHOUT=$safeguard", '-a', $model], [qw(cc -w -DSAFETY -o pan pan.c)], [qw(./pan -n -E -w20)]);
    return (map { Test::Process->spawn($_, dir => $directory)->get_output } @commands)[-1];
}

my ($nothing, @safeguards) = (read_file($model) =~ /safeguard = \{(.*?)\}/s)[0] =~ /\w+/g;
my $report = search_without($nothing);
like($report, qr/errors: 0$/m, 'the protocol holds');
unlike($report, qr/not completed|too small/, 'in all of its ' . ($report =~ /(\S+) states, stored/)[0] . ' states');
like(search_without($_), qr/assertion violated/, "the protocol fails without $_") for @safeguards;
done_testing;
