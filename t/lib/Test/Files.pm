# Builds the contents of event files, and lists their rejects.
package Test::Files;

use v5.36;
use Carp qw(croak);
use Exporter qw(import);
use IO::Compress::Gzip qw(gzip);
use Test::Events qw(make_sale);

our @EXPORT_OK = qw(compress_gzip list_rejects make_sale_lines);

# One sale a line, for each amount.
sub make_sale_lines (@amounts) {
    return join '', map { make_sale(amount => $_) . "\n" } @amounts;
}

sub compress_gzip ($bytes, %options) {
    gzip(\$bytes, \my $compressed, %options) or croak 'cannot gzip';
    return $compressed;
}

# A node's rejects, each as its line or offset and its reason.
sub list_rejects ($node) {
    return [sort map { ($_->{position} =~ /[:@](\d+)/)[0] . " $_->{reason}" } @{ $node->export_table('rejects') }];
}

1;
