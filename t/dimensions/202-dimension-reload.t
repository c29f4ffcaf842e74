# A running daemon follows its dimension files, and keeps the last good one when they break.
use v5.36;
use autodie qw(close open rename symlink unlink);
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;

my $node = Test::Node->new(
    'source tills'       => {kind => 'file', path => 'in.jsonl'},
    'dimension stores'   => {path => 'stores.csv'},
    'dimension products' => {path => 'config/products.csv'},
);
my $sale_count = 0;

sub append_sale ($amount, @fields) {
    $node->append_events('in.jsonl', make_sale(category => undef, sku => 'P', amount => $amount, @fields));
    return $node->wait_for_events(counted => ++$sale_count);
}

sub get_store_name () { return $node->export_table('stores')->[0]{store_name} }

sub wait_for_store_name ($name) {
    return $node->wait_for("the name $name", sub { get_store_name() eq $name });
}

sub format_stores_csv ($name, $zone = 'UTC') { return "store_id,name,timezone\nA,$name,$zone\n" }

# As Kubernetes does it: config/products.csv -> current/products.csv, and "current" is swapped.
sub swap_products ($version, $category) {
    $node->put_file("config/$version/products.csv", "sku,category\nP,$category\n");
    symlink $version, $node->path('config/next');
    rename $node->path('config/next'), $node->path('config/current');
    return;
}

# A new product shows only in new sales, so this appends sales of amount 0 until $category appears.
sub wait_for_category ($category) {
    return $node->wait_for("sales of $category",
        sub { append_sale(0) && grep { $_->{category} eq $category } @{ $node->export_table('sales') } });
}

$node->put_file('stores.csv', format_stores_csv('First'));
swap_products(1, 'Tea');
symlink 'current/products.csv', $node->path('config/products.csv');
$node->put_file('in.jsonl');
$node->start;
append_sale(2);
is(get_store_name(), 'First', 'the first sale is joined');

$node->put_file('stores.csv', format_stores_csv('Rewritten'));
ok(wait_for_store_name('Rewritten'), 'a file rewritten in place is reloaded');

rename $node->put_file('stores.new', format_stores_csv('Renamed')), $node->path('stores.csv');
ok(wait_for_store_name('Renamed'), 'a file that is replaced by a rename is reloaded');

{
    open my $partial_file, '>', $node->path('stores.csv');
    syswrite $partial_file, "store_id,name\nA,Hal";
    swap_products(2, 'Coffee');
    ok(wait_for_category('Coffee'), 'a file behind a swapped symlink is reloaded');
    is(get_store_name(), 'Renamed', 'a file that is still being written is left alone');
    syswrite $partial_file, "f and half\n";
    close $partial_file;
}
ok(wait_for_store_name('Half and half'), 'the file is reloaded once it is closed');

append_sale(3);
is_deeply([map { $node->get_total(total_sales => category => $_) } qw(Tea Coffee)], [2, 3], 'a reload never regroups');

$node->put_file('stores.csv', format_stores_csv('One'), "B,Tw");
$node->wait_for_log(qr/stores\.csv:3: .*cut off/);
swap_products(3, 'Cocoa');
ok(wait_for_category('Cocoa'), 'a broken dimension does not hold up another');
is(get_store_name(), 'Half and half', 'and leaves its last good file in force');

unlink $node->path('stores.csv');
$node->wait_for_log(qr/stores\.csv.*No such file/);
is(get_store_name(), 'Half and half', 'a missing file leaves the last valid rows in force');

append_sale(4);

$node->put_file('stores.csv', format_stores_csv('Repaired'), "K,New,Asia/Kolkata\n");
wait_for_store_name('Repaired');
append_sale(1, store => 'K', time => '11:40');
like($node->export_table('stores', '--store', 'K')->[0]{window_start}, qr/T11:30/, 'a new store may have any zone');

sub get_store_names () { return {map { $_->{store_id} => $_->{store_name} } @{ $node->export_table('stores') }} }

my %invalid_rows = (
    'an unknown zone'   => "K,Wrong,Asia/Kolkatta\n",
    'a conflict'        => "K,One,Asia/Kolkata\nK,Two,Asia/Kolkata\n",
    'an unquoted comma' => "K,Park St, North,Asia/Kolkata\n",
    'another encoding'  => "K,Caf\xe9,Asia/Kolkata\n",
);
for my $cause (sort keys %invalid_rows) {
    $node->put_file('stores.csv', format_stores_csv($cause), $invalid_rows{$cause}, "L,Unused,UTC\n,Total,\n");
    wait_for_store_name($cause);
    is(get_store_names()->{K}, 'New', "after $cause, that store keeps its last valid row and the others load");
}
like($node->run('status')->{stdout}, qr/stores\.csv:3: name .* is not UTF-8.*invalid rows: 2/, 'status reports the row');

$node->stop;
$node->put_file('stores.csv', format_stores_csv('Restarted'), $invalid_rows{'an unknown zone'});
$node->start;
wait_for_store_name('Restarted');
is(get_store_names()->{K}, 'New', 'the last valid row survives a restart');

$node->put_file('stores.csv', format_stores_csv('Truncated'), 'L,Unused,Europe/Pa');
$node->wait_for_log(qr{Europe/Pa"});
is_deeply(get_store_names(), {A => 'Restarted', K => 'New'}, 'a file that ends in an invalid row is not loaded at all');

$node->put_file('stores.csv', format_stores_csv('Repaired'));
wait_for_store_name('Repaired');
is($node->stop->{exit}, 0, 'the daemon stops cleanly');
unlink $node->path('stores.csv');
is(get_store_name(), 'Repaired', 'export needs only the state');

done_testing;
