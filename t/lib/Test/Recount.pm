# Helpers for tests of `tillring recount`.  Days are in March 2024.
package Test::Recount;

use v5.36;
use Exporter qw(import);
use Test::Events qw(make_sale);
use Test::More ();
use Test::Node;

our @EXPORT_OK = qw(assert_refusal export_totals format_range make_day_sales);

sub _format_day ($day) { return sprintf '2024-03-%02d', $day }

# The options for the days from $first_day to $last_day.
sub format_range ($first_day, $last_day = $first_day) {
    return ('--from', _format_day($first_day), '--to', _format_day($last_day + 1));
}

# Ten sales of 1 to 10, alternately in stores A and B, with a category under each of two keys.
sub make_day_sales ($day, %fields) {
    return map {
        make_sale(time => _format_day($day) . sprintf('T%02d:05:00Z', 8 + $_), store => $_ % 2 ? 'A' : 'B', amount => $_,
            id => "$day-$_", category => 'old', department => 'new', %fields)
    } 1 .. 10;
}

# The tables that a recount must make equal to those of a fresh run.
sub export_totals ($node, @options) {
    return {map { $_ => $node->get_output('export', $_, @options) } qw(sales stores velocity)};
}

sub assert_refusal ($node, $arguments, $exit_status, $pattern, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    my $before = export_totals($node);
    my $run = $node->run('recount', @$arguments);
    Test::More::like("$run->{exit} $run->{stderr}", qr/\A$exit_status .*$pattern/s, $name);
    return Test::More::is_deeply(export_totals($node), $before, 'and changes no total');
}

1;
