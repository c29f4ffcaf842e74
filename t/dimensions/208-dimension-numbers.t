# A dimension's numbers are read as the people who export it write them.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;

my %columns = (
    'decimal commas' => [['1.299', '2,50', '1,125', "3 \xe2\x82\xac"], [1299,  2.5,  1.125, 3]],
    'decimal points' => [['1.299', '$2.50', '1,125', '(3.00)'],        [1.299, 2.5,  1125,  -3]],
    'both marks'     => [['1.299', '2,50', '3.5', '1,125'],            ['',    2.5,  3.5,   '']],
    'neither mark'   => [['1.299', '1.000.000', '1,125', '3'],         [1.299, 1e6,  '',    3]],
);
for my $name (sort keys %columns) {
    my ($cells, $expected) = @{ $columns{$name} };
    my $node = Test::Node->new(
        'source tills'       => {kind => 'file', path => 'in.jsonl'},
        'dimension products' => {path => 'products.csv'},
        'table costs'        => {group_by => 'sku, products.size', 'measure.cost' => 'sum(products.cost)'},
    );
    my @rows = ("sku;category;cost;size\n", map { "$_;tea;$cells->[$_];" . ($_ ? '0,5' : '1.000') . "\n" } 0 .. 3);
    $node->append_events('in.jsonl', map { make_sale(category => undef, sku => $_) } 0 .. 3);

    # The last product arrives after its sale, which must make no difference.
    for my $last_row (3, 4) {
        $node->put_file('products.csv', @rows[0 .. $last_row]);
        $node->get_output('run', '--until-end');
    }
    my $table = $node->export_table('costs');
    is_deeply([map { length $_->{cost} ? 0 + $_->{cost} : '' } @$table], $expected, "a column with $name");
    is($table->[0]{size}, '1.000', 'a column of text is left as it is');
}

done_testing;
