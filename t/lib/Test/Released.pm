# The installation whose states and backup are kept in t/released/COMMIT/, as that release wrote them.
# t/released/write-fixtures and t/backup/770-released.t share these inputs, so never change one.
package Test::Released;

use v5.36;
use Exporter qw(import);
use Test::Events qw(make_footfall make_inventory make_receipt make_sale);
use Test::Node;

our @EXPORT_OK = qw(create_node feed_stage produce_stage snapshot_tables);

sub create_node ($kafka) {
    my $node = Test::Node->new(
        pipeline             => {workers => 2, shards => 2, dedupe => '36500d'},
        'dimension stores'   => {path    => 'stores.csv'},
        'dimension products' => {path    => 'products.csv'},
        'source files'       => {kind    => 'file', path => 'in'},
        'source topic'       => $kafka->make_source_section('released'),
        'sink copy'          => {kind => 'file', path => 'out'},
    );
    $node->put_file('stores.csv', "store_id,name,region,timezone\nA,Alpha,North,UTC\nB,Beta,South,Asia/Kolkata\n");
    $node->put_file('products.csv', "sku,category\n4011,fruit\n");
    return $node;
}

# Each stage, from 1, has 7 events in files: 5 are counted, 1 is a duplicate and 1 is rejected.  Its sales total 17.5.
sub feed_stage ($node, $stage) {
    my $time = "1$stage:05";
    my $repeated = make_sale(id => "file-$stage", time => $time, amount => '2.5');
    $node->append_events('in/growing.jsonl', $repeated, $repeated, make_sale(time => $time, amount => "bad $stage"),
        make_receipt(store => 'B', time => $time, lines => [{sku => '4011', amount => 4}, {category => 'tea', amount => 1}]),
        make_inventory(time => $time, quantity => 6), make_footfall(store => 'B', time => $time, count => 3));
    $node->put_file("in/$stage.csv", "store_id,event_time,category,amount\nA,2024-03-0${stage}T09:00:00Z,bread,10\n");
    return;
}

# Each stage has 3 messages: 2 are counted and 1 is rejected.  Its sales total 300.
sub produce_stage ($kafka, $stage) {
    my @sales = map { make_sale(store => $_->[0], id => "topic-$stage", time => "1$stage:30", amount => $_->[1]) } [A => 100], [B => 200];
    $kafka->produce('released', [qq({"stage":$stage), @sales], spread => 2, timestamp_ms => 1_709_632_800_000 + $stage);
    return;
}

# Every table and the event counters.
sub snapshot_tables ($node) {
    my $status = $node->get_status;
    return {(map { $_ => $node->export_table($_) } qw(sales stores velocity rejects)), %$status{qw(events)}, reasons => $status->{rejects}};
}

1;
