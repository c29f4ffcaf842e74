# The dashboard, in headless Chromium.
use v5.36;
use Test::More;
use Test::Browser;
use Test::Events qw(format_iso_time make_sale);
use Test::Node;
use Test::Web;

my $markup = '<img src=x onerror=window.injected=1>';
my $odd_id = '../a&b #1?';
my $node = Test::Node->new('dimension stores' => {path => 'stores.csv'});

# It is about noon in this zone, so the test does not cross midnight.
my $zone = sprintf 'Etc/GMT%+d', (gmtime)[2] - 12;
$node->put_file('stores.csv', "store_id,name,region,timezone\n$odd_id,$markup,<b>North</b>,$zone\nB,Bern,West,$zone\n");
my $web = Test::Web->start($node, token => 'open-sesame');
my $browser = Test::Browser->start;
sub append_sale (@fields) { return $node->append_events('in/a.jsonl', make_sale(store => $odd_id, time => format_iso_time(time), @fields)) }
my $sales_today = '[data-stat="Sales today"] .figure data';

$browser->visit($web->url('/'));
$browser->send_keys('#token', "wrong\n");
ok($browser->wait_for('#refusal', qr/not the token/), 'a wrong token is refused');
$browser->visit($web->url('/#token=open-sesame'));
ok($browser->wait_for('#notice', qr/Waiting for the first sale/), 'the right token opens an empty dashboard');
is($browser->send_command('url'), $web->url('/'), 'the token is removed from the URL');
$browser->take_console_errors;

$browser->run('window.unreloaded = true');
append_sale(amount => '1234.5678', category => $markup);
append_sale(store => 'B', amount => 2);
append_sale(time => format_iso_time(time - 86400), amount => 50);
ok($browser->wait_for($sales_today, qr/^1,236\.57$/), 'sales appear');
$node->wait_for_events(counted => 3);
is_deeply($browser->get_properties($sales_today, 'value'), ['1236.5678'], 'the value attribute has every digit');
is($browser->wait_for('#stores tbody td:nth-child(5) data', qr/\|/, 'value'),
    join('|', map { $_->{sales_today} } @{ $node->export_table('velocity') }), "the stores' figures are those of export");
like(join('|', @{ $browser->get_properties('.name') }), qr/\Q$markup\E.*<b>North<\/b>/, 'markup in a name is shown as text');

$browser->wait_for('#freshness b', qr/^Live$/);
is_deeply($browser->take_console_errors, [], 'the console is clean');
$node->stop;
ok($browser->wait_for('#warning', qr/^Not live/), 'the page reports a lost connection');
append_sale(amount => 1);
$node->start;
ok($browser->wait_for($sales_today, qr/^1,237\.57$/), 'and catches up after a restart');
is($browser->wait_for('#warning', qr/^$/), '', 'without the warning');
$node->run_json('pause');
ok($browser->wait_for('#warning', qr/paused/), 'a pause is announced too');
$node->run_json('resume');
ok($browser->run('return window.unreloaded && !window.injected'), 'all with no reload, and no markup run');
$browser->take_console_errors;

$browser->send_keys('#stores button[value=sales_today]', "\n");
ok($browser->wait_for('#stores tbody a', qr/^Bern\|</), 'the keyboard sorts the stores');
$browser->send_keys('#stores input', 'north');
ok($browser->wait_for('#stores tbody a', qr/^<img[^|]*$/), 'searches them');
$browser->send_keys('#stores tbody a', "\n");
ok($browser->wait_for('h1', qr/^\Q$markup\E/), 'and opens one, whatever its id');

sub assert_fits_phone ($view) {
    $browser->resize(360, 740);
    ok($node->wait_for('the layout', sub { $browser->run('return document.documentElement.scrollWidth <= innerWidth') }),
        "the $view view fits a phone");
    return;
}
append_sale(amount => '0.0001', category => 'tea');
ok($browser->wait_for('tbody td:nth-child(3) data', qr/^1234\.5678\|1\.0000\|0\.0001$/, 'value'), 'its categories are live');
assert_fits_phone('store');
$browser->send_keys('[aria-label="The day before"]', "\n");
ok($browser->wait_for('[data-stat="Sales"] .figure', qr/^50\.00$/), 'the day before can be picked');
my $csv = $browser->run('return fetch(document.querySelector("a[download]").href).then((response) => response.text())');
like($csv, qr/\Awindow_start,[^\n]*\n[^\n]*,dairy,50\.0000,[^\n]*\n\z/, 'and downloaded');

$node->append_events('in/a.jsonl', $markup);
$browser->visit($web->url('/pipeline'));
$browser->wait_for('summary', qr/malformed/);
$browser->send_keys('summary', "\n");
is($browser->wait_for('details pre', qr/./), $markup, 'the pipeline view shows a reject, as text');
assert_fits_phone('pipeline');
$browser->visit($web->url('/'));
$browser->wait_for('#stores tbody a', qr/Bern/);
assert_fits_phone('chain');

my $background = 'return getComputedStyle(document.body).backgroundColor';
my $light = $browser->run($background);
$browser->send_keys('#theme', "\n");
isnt($browser->run($background), $light, 'the theme can be changed');
is_deeply($browser->take_console_errors, [], 'and the console is still clean');

done_testing;
