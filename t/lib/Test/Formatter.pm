# For "prove --merge --formatter Test::Formatter".  Adds two lists just before prove's summary, where the tail of a
# long log still shows them: every skip, and the output of each failed test.
# With CI=true, a skip that Test::Skips does not expect fails the run.
package Test::Formatter;

use v5.36;
use parent -t STDOUT ? 'TAP::Formatter::Console' : 'TAP::Formatter::File';    ## no critic (ProhibitInteractiveTest)
use List::Util qw(uniq);
use Test::Skips;

my ($lines_max, $width_max) = (40, 300);
my (%output_lines, %skip_reasons);

# Output before a test's last "ok" is dropped, unless an assertion has failed by then.
sub open_test ($self, $test, $parser) {
    my ($lines, $has_failed) = ($output_lines{$test} = []);
    my $record_line = sub ($result) {
        my $line = $result->raw;
        push @{ $skip_reasons{$test} }, $1 if $line =~ /^ *(?:ok|1\.\.0)\b.*?(?<!\\)# skip\S* *(.*)/i;
        $has_failed ||= $line =~ /^ *not ok/;
        if    ($line !~ /^ *(?:ok |1\.\.|$)/)     { push @$lines, substr $line, 0, $width_max }
        elsif ($line =~ /^ *ok / && !$has_failed) { @$lines = () }
    };
    $parser->callback(ALL => $record_line);
    return $self->SUPER::open_test($test, $parser);
}

# Returns the number of unexpected skips.
sub _print_skips ($self) {
    my $unexpected_count = 0;
    for my $test (sort keys %skip_reasons) {
        for my $reason (uniq @{ $skip_reasons{$test} }) {
            my $is_expected = Test::Skips::is_expected($reason);
            $unexpected_count++ if !$is_expected;
            say { $self->stdout } $is_expected ? 'expected' : 'UNEXPECTED', " skip in $test: $reason";
        }
    }
    return $unexpected_count;
}

sub summary ($self, $aggregate, @arguments) {
    my $unexpected_count = $self->_print_skips;
    for my $test (grep { ($aggregate->parsers($_))[0]->has_problems } $aggregate->descriptions) {
        my @lines = @{ $output_lines{$test} };
        splice @lines, $lines_max / 2, -$lines_max / 2, '[...]' if @lines > $lines_max;
        print { $self->stdout } map { "$_\n" } '', "output of $test:", @lines;
    }
    $self->SUPER::summary($aggregate, @arguments);
    die "Result: FAIL, with unexpected skips: $unexpected_count (see t/lib/Test/Skips.pm)\n"
        if $unexpected_count && ($ENV{CI} // '') eq 'true';
    return;
}

1;
