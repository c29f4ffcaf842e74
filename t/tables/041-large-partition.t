# One store's window with more groups than fit in memory, in batches of many spills.
use v5.36;
use Test::More;
use List::Util qw(max);
use Test::Events qw(make_sale);
use Test::Node;
use Test::Util qw(get_heap_bytes);

my ($sale_count, $sku_count, $memory_bytes) = (140_000, 130_000, 32 << 20);
my $node = Test::Node->new(
    pipeline         => {workers  => 1,      shards => 1, memory => $memory_bytes, trigger => '1h'},
    'source tills'   => {kind     => 'file', path   => 'in'},
    'table products' => {group_by => 'sku',  window => '1d', 'measure.lines' => 'count(*)'},
);
my $sale_format = make_sale(sku => '%0250d') . "\n";
$node->put_file('in/a.jsonl', map { sprintf $sale_format, $_ % $sku_count } 0 .. $sale_count - 1);

$node->start('--until-end', {env => {TILLRING_SPILL_EVENTS => 5000}});
my ($worker_pid) = $node->wait_for('the worker', sub { ($node->get_live_status // {})->{workers}[0]{pid} });
my $peak_bytes = 0;
$node->wait_for('the exit', sub {
    $peak_bytes = max($peak_bytes, get_heap_bytes($worker_pid));
    return !$node->daemon->is_running;
});
note "peak heap: $peak_bytes bytes";
SKIP: {
    skip 'needs a build without sanitizers', 1 if $ENV{TILLRING_TEST_SANITIZED};
    cmp_ok($peak_bytes, '<', $memory_bytes, 'memory stays within the budget');
}

my $expected = join '', map { sprintf "%0250d,%d\n", $_, $_ < $sale_count - $sku_count ? 2 : 1 } 0 .. $sku_count - 1;
ok($node->get_output('export', 'products') =~ s/\Awindow_start.*\n|^\S+Z,A,//mgr eq $expected, 'every group has its count');

done_testing;
