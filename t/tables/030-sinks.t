# Sinks deliver declared tables, and follow their corrections and new measures.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Sink qw(parse_exact_json);
use Test::Sink::File;
use Test::Sink::Postgres;
use Test::Sink::Scenarios qw(create_sink_node);

my %by_sku = (group_by => 'sku', window => '1d', 'measure.revenue' => 'sum(amount)', 'measure.mean' => 'avg(amount)');

sub create_node ($sink, %sink_keys) {
    my $node = create_sink_node($sink, tables => 'by-store, by_chain', %sink_keys);
    return $node->configure(pipeline => {workers => 2}, 'table by-store' => {%by_sku}, 'table by_chain' => {%by_sku, per => 'chain'});
}

sub count_events ($node, @events) {
    $node->append_events('in/a.jsonl', @events);
    return $node->get_output('run', '--until-end');
}

# Returns the last row of each key, as text.
sub index_rows (@rows) {
    my %latest;
    for my $row (@rows) {
        $latest{ join ' ', map { $_ // () } @$row{qw(window_start store_id sku)} } = join ' ', map { $_ // 'null' } @$row{qw(revenue mean lines)};
    }
    return \%latest;
}

sub index_export ($node, $table) {
    return index_rows(map { parse_exact_json($_) } split /\n/, $node->get_output('export', $table, '--format', 'jsonl'));
}

for my $class (qw(Test::Sink::File Test::Sink::Postgres)) {
    subtest $class => sub {
        my $sink = $class->new;
        my $node = create_node($sink);
        my ($source) = grep { /^source / } keys %{ $node->{sections} };
        $node->configure($source => {updates => 'on'});
        my $assert_equal = sub ($name, %removed) {
            for my $table (qw(by-store by_chain)) {
                is_deeply(index_rows(@{ $sink->read_rows($table) }), {%{ index_export($node, $table) }, %{ $removed{$table} // {} }}, "$table $name");
            }
        };
        count_events($node, map { make_sale(id => $_, store => "S$_", sku => $_ ? 'tea' : 'jam', amount => 1 + $_) } 0 .. 9);
        $assert_equal->('is delivered');

        $node->configure(map { ("table $_" => {'measure.lines' => 'count(*)'}) } qw(by-store by_chain));
        count_events($node, make_sale(id => 0, store => 'S0', sku => 'tea', amount => 20));
        is(index_export($node, 'by_chain')->{'2024-03-05T00:00:00Z tea'}, '74.0000 7.4000 1', 'the chain adds every store');
        $assert_equal->(
            'follows an update and a new measure',
            'by-store' => {'2024-03-05T00:00:00Z S0 jam' => '0.0000 0.0000 0'},
            by_chain   => {'2024-03-05T00:00:00Z jam'    => '0.0000 0.0000 0'},
        );
    };
}

subtest 'append waits for the window of the table' => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_node($sink, mode => 'append')->configure(pipeline => {late => 'drop'});
    my $list_rows = sub { [map { [map { $_->{revenue} } @{ $sink->read_rows($_) }] } qw(by-store by_chain)] };
    count_events($node, make_sale(sku => 'tea'), make_sale(sku => 'tea', time => '15:00'), make_sale(sku => 'tea', store => 'B', amount => 5));
    is_deeply($list_rows->(), [[], []], 'a closed hour does not close the day');
    count_events($node, make_sale(sku => 'tea', time => '2024-03-06T09:00:00Z'));
    is_deeply($list_rows->(), [['2.0000'], []], 'one store does not close the day of the chain');
    count_events($node, make_sale(sku => 'tea', store => 'B', time => '2024-03-06T09:00:00Z'));
    is_deeply($list_rows->(), [['2.0000', '5.0000'], ['7.0000']], 'the last store does');
};

done_testing;
