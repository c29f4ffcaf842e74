# The base of an adapter, which lets the same scenarios run against each kind of sink.  An adapter has:
#
#   make_section       the keys of its [sink] section
#   read_rows($name)   the rows of that table or topic (prefix included), as hashes of text or undef, with version;
#                      for an append-only destination, all rows in order
#   stop, start        make the destination unavailable, and available again with its data
package Test::Sink;

use v5.36;
use Exporter qw(import);
use List::Util qw(all any);
use Test::More;
use Test::Util qw(from_json to_json);

our @EXPORT_OK = qw(get_sink_status parse_exact_json wait_for_delivery);

my %key_columns = (
    sales    => [qw(window_start store_id category)],
    stores   => [qw(window_start store_id)],
    velocity => [qw(store_id)],
    rejects  => [qw(source position)],
);

# Numbers become text, so no digit is lost.
sub parse_exact_json ($line) { return from_json($line =~ s{"(?:[^"\\]++|\\.)*+"(*SKIP)(*FAIL)|(-?[\d.]+)}{"$1"}gr) }

sub get_sink_status ($node) { return $node->get_status->{sinks}[0] }

# Waits until the sink has the daemon's latest commit, and returns its status.
sub wait_for_delivery ($node) {
    my $get_status_if_delivered = sub {
        my $status = $node->get_status;
        return (all { $_->{delivered_at} && $_->{batch} >= $status->{batch} } @{ $status->{sinks} })
            && $status->{sinks}[0];
    };
    return $node->wait_for('delivery', $get_status_if_delivered);
}

# Makes a declared table known to create_tables and the functions below.
sub declare_table ($self, $name, $key_columns) {
    $key_columns{$name} = $key_columns;
    return $self;
}

sub list_tables ($self) { my @names = sort keys %key_columns; return @names }

# Creates the tables that the sink cannot create itself on a test server.
sub create_tables ($self, $prefix = '') { return $self }

sub _get_row_key ($table, $row) { return to_json([@$row{ @{ $key_columns{$table} } }]) }

# The last row of each key, by key, as a consumer would upsert them.
sub get_latest_rows ($self, $table, $prefix = '') {
    my %latest;
    for my $row (@{ $self->read_rows("$prefix$table") }) {
        my $key = _get_row_key($table, $row);
        fail("the version of $key only grows") if $row->{version} < ($latest{$key}{version} // 1);
        $latest{$key} = $row;
    }
    return \%latest;
}

sub _has_nonzero_measure ($table, $row) {
    my %measures = %$row;
    delete @measures{ @{ $key_columns{$table} } };
    return any { /\A-?[\d.]+\z/ && $_ != 0 } grep { defined } values %measures;
}

# Options: tables, prefix, and allows_zero_rows, which accepts the rows that a correction has emptied.
sub assert_equals_export ($self, $node, $name, %options) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;    ## no critic (ProhibitPackageVars)
    my (%got, %expected);
    for my $table (@{ $options{tables} // [qw(sales stores velocity)] }) {
        $got{$table} = $self->get_latest_rows($table, $options{prefix} // '');
        delete $_->{version} for values %{ $got{$table} };
        for my $row (map { parse_exact_json($_) } split /\n/, $node->get_output('export', $table, '--format', 'jsonl')) {
            $expected{$table}{ _get_row_key($table, $row) } = $row;
        }
        next if !$options{allows_zero_rows};
        delete @{ $got{$table} }{ grep { !$expected{$table}{$_} && !_has_nonzero_measure($table, $got{$table}{$_}) } keys %{ $got{$table} } };
    }
    return is_deeply(\%got, \%expected, $name);
}

1;
