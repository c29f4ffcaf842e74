# The figures of each view, in Chromium and Firefox, against sums that the test computes from its own events.
use v5.36;
use List::Util qw(sum0 uniq);
use Test::More;
use Test::Browser;
use Test::Browser::Firefox;
use Test::Events qw(format_iso_time make_sale);
use Test::Node;
use Test::Util qw(seed_random);
use Test::Web;

note 'seed ', seed_random();
my ($hour_s, $day_s) = (3600, 86_400);
my $midnight_s = 1_709_596_800;    # 2024-03-05, when London is on UTC
my $yen_rate = 0.005;
my %stores = (
    (map { $_ => {region => 'UK', zone => 'Europe/London', offset_s => 0, currency => 'GBP'} } qw(L1 L2 closed silent)),
    T => {region => 'Asia', zone => 'Asia/Tokyo', offset_s => 9 * $hour_s, currency => 'JPY'},
);
my %product_names = (1 => 'Tea', 2 => 'Milk', 3 => 'Rye');
my @browsers = (Test::Browser->start, Test::Browser::Firefox->start);

my $node = Test::Node->new(
    pipeline             => {currency => 'GBP', idle => '1s'},
    'dimension stores'   => {path => 'stores.csv'},
    'dimension products' => {path => 'products.csv'},
    'table products'     => {group_by => 'sku', 'measure.revenue' => 'sum(amount)', 'measure.lines' => 'count(*)'},
    'table totals'       => {per => 'chain', group_by => 'sku', 'measure.revenue' => 'sum(amount)'},
);
$node->put_file('stores.csv', "store_id,name,region,timezone,currency\n", map { "$_,Shop $_,@{[ join ',', @{ $stores{$_} }{qw(region zone currency)} ]}\n" } sort keys %stores);
$node->put_file('products.csv', "sku,category,name\n", map { "$_,kind $_,$product_names{$_}\n" } sort keys %product_names);
my $web = Test::Web->start($node, token => 'open-sesame');

my (@sales, $present_s);
sub add_sales (@new_sales) {
    push @sales, @new_sales;
    $node->append_events('in/a.jsonl', map { make_sale(%$_, time => format_iso_time($_->{time}), category => undef) } @new_sales);
    return $node->wait_for_events(counted => scalar @sales);
}
sub make_random_sales ($store, @times) { return map { {store => $store, time => $_, sku => 1 + int rand 3, amount => 200 * (1 + int rand 900)} } @times }

# Returns the sales that %where selects.  days_ago is on each store's own clock.
sub select_sales (%where) {
    return grep {
        my $store = $stores{ $_->{store} };
        my %row = (%$_, %$store, is_now => int($_->{time} / $hour_s) == int($present_s / $hour_s),
            days_ago => int(($present_s + $store->{offset_s}) / $day_s) - int(($_->{time} + $store->{offset_s}) / $day_s));
        !grep { $row{$_} ne $where{$_} } keys %where;
    } @sales;
}
sub sum_sales (%where) { return sprintf '%.4f', sum0 map { $_->{amount} } select_sales(days_ago => 0, %where) }
sub sum_converted (%where) { return sprintf '%.4f', sum_sales(%where, currency => 'GBP') + $yen_rate * sum_sales(%where, currency => 'JPY') }
sub rank_products (%where) {
    my @ranked = sort { $b <=> $a } grep { $_ > 0 } map { sum_sales(%where, sku => $_) } keys %product_names;
    return @ranked;
}
sub select_stat ($label) { return qq{[data-stat="$label"] .figure data} }

sub assert_figures ($browser, $name, $selector, @expected) {
    my $pattern = quotemeta join '|', @expected;
    return ok($browser->wait_for($selector, qr/\A$pattern\z/, 'value'), ref($browser) . ": $name");
}

$present_s = $midnight_s + 14.5 * $hour_s;    # 23:30 in Tokyo
my @history_times = map { ($midnight_s - $_ * $day_s + 9 * $hour_s, $midnight_s - $_ * $day_s + 11 * $hour_s) } 1, 7;
add_sales(map { make_random_sales($_, @history_times) } sort keys %stores);
add_sales(make_random_sales(silent => $midnight_s + 9 * $hour_s), {store => 'silent', time => $present_s - $day_s + 60, sku => 1, amount => 0.01},
    map { make_random_sales($_, $present_s, map { $present_s - int rand 5 * $hour_s } 1 .. 12) } qw(L1 L2 T));
$node->wait_for('a silent store', sub {
    add_sales(map { {store => $_, time => $present_s, sku => 1, amount => 0} } qw(L1 L2 T));
    return grep { $_->{store_id} eq 'silent' } @{ $web->get_json('/api/chain')->{flagged} };
});

for my $browser (@browsers) {
    $browser->visit($web->url('/#token=open-sesame'));
    assert_figures($browser, "without rates, the chain shows $_ apart", select_stat("Sales today, $_"), sum_sales(currency => $_)) for qw(GBP JPY);
    like($browser->wait_for('[data-stat^="Sales today"] .figure', qr/\|/), qr/^£[\d,]+\.00\|¥[\d,]+$/, 'each with its symbol and minor unit');
    assert_figures($browser, 'top products are ranked in each currency', '[aria-label="Top products"] data', map { rank_products(currency => $_) } qw(GBP JPY));
    like($browser->wait_for('[aria-label="Coldest stores"] .name', qr/./), qr/^Shop closed/, 'a closed store is the coldest');
    like($browser->wait_for('[aria-label="To look at"] li', qr/./), qr/Shop silent\s+Silent for/, 'a silent store is flagged');

    $browser->visit($web->url('/region?region=UK'));
    assert_figures($browser, 'a region today', select_stat('Sales today'), sum_sales(region => 'UK'));
    assert_figures($browser, 'this hour', select_stat('This hour'), sum_sales(region => 'UK', is_now => 1));
    assert_figures($browser, 'and last week', select_stat('Last week by now'), sum_sales(region => 'UK', days_ago => 7));
    assert_figures($browser, 'its products now', '[aria-label="Top products now"] data', rank_products(region => 'UK', is_now => 1));
    assert_figures($browser, 'its stores', '#stores tbody td:nth-child(5) data', sort { $b <=> $a } map { sum_sales(store => $_) } qw(L1 L2 closed silent));

    $browser->visit($web->url('/table?region=UK&measure=revenue&group=date&from=2024-02-27&to=2024-03-05'));
    assert_figures($browser, 'a table by date', 'tbody td:nth-child(3) data', sort { $b <=> $a } map { sum_sales(region => 'UK', days_ago => $_) } 0, 1, 7);
    $browser->send_keys('select[name=measure]', 'lines');
    assert_figures($browser, 'with another measure', 'tbody td:nth-child(3) data', sort { $b <=> $a } map { scalar select_sales(region => 'UK', days_ago => $_) } 0, 1, 7);
    like($browser->wait_for('.heading p', qr/./), qr/Complete for every retained day/, 'and its completeness');

    $browser->visit($web->url('/pipeline'));
    assert_figures($browser, 'the pipeline', '[aria-label="Every event"] li:first-child data', scalar @sales);

    $browser->visit($web->url('/store?id=T'));
    assert_figures($browser, 'a store', select_stat('Sales today'), sum_sales(store => 'T'));
    assert_figures($browser, 'its usual', select_stat('Usual by now'), sprintf '%.4f', (sum_sales(store => 'T', days_ago => 1) + sum_sales(store => 'T', days_ago => 7)) / 2);
    assert_figures($browser, 'its products', '[aria-label="Top products"] data', rank_products(store => 'T'));
    is(join(' ', sort map { s/ .*//r } @{ $browser->get_properties('[aria-label="Top products"] .name') }),
        join(' ', sort map { $product_names{$_} } uniq map { $_->{sku} } select_sales(store => 'T', days_ago => 0)), 'by name');
}

$present_s += $hour_s;
add_sales(make_random_sales(T => $present_s), {store => 'L1', time => $present_s, sku => 'new', amount => 5000});
assert_figures($_, "the open view passes the store's midnight", select_stat('Sales today'), sum_sales(store => 'T')) for @browsers;

$node->put_file('rates.csv', "currency,rate,valid_from\nJPY,$yen_rate,2024-01-01\n");
$node->configure('dimension rates' => {path => 'rates.csv'})->run_json('reload');
$node->wait_for('the web server', sub { $web->get('/')->{status} == 401 });
my $region_token = $node->get_output(qw(token --region Asia)) =~ s/\n//r;
for my $browser (@browsers) {
    $browser->visit($web->url('/'));
    assert_figures($browser, 'with rates, the chain is converted', select_stat('Sales today'), sum_converted());
    assert_figures($browser, 'as are its regions', '[aria-label="Regions"] .amount data', sum_sales(region => 'UK'), sum_converted(region => 'Asia'));
    assert_figures($browser, 'an unknown product is provisional', select_stat('Provisional'), sprintf '%.4f', 5000 / sum_converted());

    $browser->visit($web->url("/pipeline#token=$region_token"));
    is($browser->wait_for('h1', qr/Asia/), 'Today in Asia', 'a region token lands on its region');
    is($browser->wait_for('nav a', qr/Tables/), 'Region|Stores|Tables', 'with no link to the chain or the pipeline');
    $browser->visit($web->url('/store?id=L1'));
    ok($browser->wait_for('#notice', qr/opens only the region "Asia"/), 'and is told why another store is closed to it');
}

done_testing;
