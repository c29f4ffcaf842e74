# Each recipe in etc/recipes/ counts its sample events, by the commands in docs/recipes.md.
use v5.36;
use File::Basename qw(basename);
use Math::BigFloat ();
use Test::More;
use Test::Node;
use Test::Util qw(get_source_directory read_file);

# The sales and quantity of each store and category, worked out by hand from the events.
my %expected_totals = (
    square     => {'SEATTLE (unknown)' => [7, 0.5], 'OSAKA (unknown)' => [1200, 2]},
    shopify    => {'71001 (unknown)' => [35, 2], 'WEB (unknown)' => [20, 1]},
    toast      => {'harbor-grill food' => [25, 2], 'harbor-grill drinks' => [7.5, 1]},
    lightspeed => {'1 (unknown)' => [45, 2], '2 (unknown)' => [7.99, 1]},
    poslog     => {'0412 produce' => [7.49, 4.25], '0412 home' => [70, 0]},
);
my $directory = get_source_directory() . '/etc/recipes';
is_deeply([sort map { basename($_, '.ini') } glob "$directory/*.ini"], [sort keys %expected_totals], 'every recipe is tested');

for my $name (sort keys %expected_totals) {
    my $node = Test::Node->new;
    $node->put_file('tillring.ini', read_file("$directory/$name.ini"));
    $node->put_file("$name.jsonl", read_file("$directory/$name.jsonl"));
    my $check = $node->run('check');
    is_deeply([@$check{qw(exit stderr)}], [0, ''], "$name: check finds nothing wrong");
    unlike($check->{stdout}, qr/rejected/, "$name: and shows no reject");

    $node->get_output('run', '--until-end');
    my %totals;
    for my $row (@{ $node->export_table('sales') }) {
        my $total = $totals{"$row->{store_id} $row->{category}"} //= [0, 0];
        $total->[$_] = Math::BigFloat->new($row->{ (qw(total_sales units))[$_] })->badd($total->[$_])->bstr for 0, 1;
    }
    is_deeply(\%totals, $expected_totals{$name}, "$name: the totals are right");
}

done_testing;
