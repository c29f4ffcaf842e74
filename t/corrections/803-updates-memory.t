# Transactions and provisional entries many times larger than memory stay on disk, and the totals stay exact.
use v5.36;
use List::Util qw(max sum);
use Test::More;
use Test::Node;
use Test::Util qw(get_heap_bytes read_file);

my ($event_count, $budget_bytes) = (200_000, 48 << 20);
my $reference = Test::Node->new('source s' => {kind => 'file', path => 'final.jsonl'});
my @events = split /^/m, $reference->get_output(qw(generate --start 2025-01-01 --span 30d --seed 1 --count), $event_count);

# A tenth of the events are amended.  Lines name a sku and no category, and long category names make the transactions large.
s/"category":"[^"]*",// for @events;
my @final = @events;
my @amendments = map { $final[$_] = $events[$_] =~ s/"quantity":-?\d+/"quantity":7/r } grep { $_ % 10 == 0 } keys @events;
$reference->put_file('final.jsonl', @final);
my %skus = map { /"sku":"(\d+)"/ ? ($1 => 1) : () } @events;
my $products = $reference->put_file('products.csv', "sku,category\n", map { sprintf "%s,category %0240d\n", $_, $_ % 30 } sort keys %skus);
$reference->configure('dimension products' => {path => $products})->get_output('run', '--until-end');

my $node = Test::Node->new(
    pipeline             => {workers => 1, memory => $budget_bytes, trigger => '500ms'},
    'source s'           => {kind => 'file', path => 'in', updates => 'on'},
    'dimension products' => {path => 'products.csv'},
);
$node->put_file('products.csv', "sku,category\n", map { sprintf "%s,category %0240d\n", $_, $_ % 30 } grep { $_ % 20 } sort keys %skus);
$node->put_file('in/events.jsonl', @events, @amendments);
$node->start;

my $peak_bytes = 0;

sub wait_within_budget ($description, $condition) {
    return $node->wait_for($description, sub {
        my $status = $node->get_status;
        $peak_bytes = max($peak_bytes, sum(map { get_heap_bytes($_->{pid}) } $status, @{ $status->{workers} }));
        return $condition->($status) && $status;
    });
}

my $status = wait_within_budget('every event', sub ($status) { $status->{events}{read} == @events + @amendments && $status->{provisional_bytes} });
cmp_ok($status->{transaction_bytes}, '>', $budget_bytes, "the transactions, of $status->{transaction_bytes} bytes, exceed the budget");
$node->put_file('products.csv', read_file($products));
wait_within_budget('every move', sub ($status) { !$status->{provisional_bytes} });
SKIP: {
    skip 'needs a build without sanitizers', 1 if $ENV{TILLRING_TEST_SANITIZED};
    cmp_ok($peak_bytes, '<', $budget_bytes, "memory peaks at $peak_bytes bytes, within the budget");
}
$node->stop;
ok($node->get_output('export', $_) eq $reference->get_output('export', $_), "$_ equals a run on the final events and products") for qw(sales stores);

done_testing;
