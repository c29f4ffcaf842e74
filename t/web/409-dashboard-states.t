# The dashboard while the pipeline or the browser misbehaves, and with awkward data.
use v5.36;
use Test::More;
use Test::Browser;
use Test::Events qw(format_iso_time make_sale);
use Test::Node;
use Test::Web;

my $long_word = 'W' x 40;
my $zone = sprintf 'Etc/GMT%+d', (gmtime)[2] - 12;    # it is about noon there, so the test does not cross midnight
my @numbered_stores = map { sprintf 'S%02d', $_ } 1 .. 30;
my $node = Test::Node->new('dimension stores' => {path => 'stores.csv'},
    map { ("sink a_long_name_that_differs_only_at_the_very_end_$_" => {kind => 'file', path => "out$_"}) } 1, 2);
$node->put_file('stores.csv', "store_id,name,region,timezone\n", map { "$_,$zone\n" } 'E,Évry,West', 'Z,Zug,West', "W,$long_word,$long_word",
    'a-store-that-never-sold,Idle,West', map { "$_,Shop $_,East" } @numbered_stores);
my $web = Test::Web->start($node, token => '100%beef');
my $browser = Test::Browser->start;

sub make_current_sale (@fields) { return make_sale(time => format_iso_time(time), @fields) }
sub run_before_page_scripts ($source) {
    return $browser->send_command('goog/cdp/execute', {cmd => 'Page.addScriptToEvaluateOnNewDocument', params => {source => $source}});
}

$node->feed_events(
    make_current_sale(store => 'W', category => $long_word, amount => '987654321.98'),
    make_current_sale(store => 'E', amount => -5), make_current_sale(store => 'E', category => 'tea', amount => '-0.001'),
    make_current_sale(store => 'Z', amount => 500), map { make_current_sale(store => $numbered_stores[$_], amount => 1 + $_) } keys @numbered_stores);

subtest 'signing in' => sub {
    run_before_page_scripts('Object.defineProperty(window, "localStorage", {get() { throw new DOMException("denied", "SecurityError"); }})');
    $browser->visit($web->url('/'));
    $browser->run('window.fetch = async () => new Response("", {status: 502})');
    $browser->send_keys('#token', "100%beef\n");
    like($browser->wait_for('#refusal', qr/./), qr/cannot be reached \(HTTP status 502\)/, "a proxy's error is not blamed on the token");
    $browser->visit($web->url('/pipeline/#token=100%beef'));
    ok($browser->wait_for('h1', qr/^Pipeline/), 'a "%" in the token, a trailing slash and denied storage do no harm');
};

subtest 'the stores' => sub {
    $browser->visit($web->url('/'));
    my $age = $browser->wait_for('#stores tbody tr:first-child time', qr/ago/);
    ok($browser->wait_for('#stores tbody tr:first-child time', qr/^(?!\Q$age\E)/), 'the age of a last sale counts on without events');

    $browser->run('document.querySelectorAll("#stores tbody a")[1].focus()');
    $node->feed_events(make_current_sale(store => 'S01', amount => 9000), make_current_sale(store => 'Z', amount => 1));
    ok($browser->wait_for('#stores tbody tr:nth-child(2)', qr/^Zug.*501\.00/s), 'a focused row keeps its position, and stays live');
    is($browser->run('return document.activeElement.innerText'), 'Zug', 'and keeps the focus');

    $browser->send_keys('#stores button[value=store_name]', "\n");
    ok($browser->wait_for('#stores tbody a', qr/^Évry\|Shop S01/), 'Évry sorts before Zug');
    $browser->send_keys('#stores .pager button:last-child', "\n");
    my $second_page = $browser->wait_for('#stores tbody a', qr/^Shop S25/);
    $browser->send_keys('#stores tbody a', "\n");
    $browser->wait_for('h1', qr/^Shop S25/);
    $browser->send_command('back', {});
    $browser->send_command('refresh', {});
    is($browser->wait_for('#stores tbody a', qr/./), $second_page, 'Back restores the order and the page');

    $browser->send_keys('#stores input', 'idle');
    $browser->wait_for('#stores tbody a', qr/^Idle$/);
    $browser->send_keys('#stores tbody a', "\n");
    is($browser->wait_for('[data-stat="Sales today"] .figure', qr/./), '0.00', 'a store with no events can be found and opened');
};

subtest 'a store' => sub {
    $browser->visit($web->url('/store?id=E'));
    is($browser->wait_for('tbody td:nth-child(3)', qr/./), '0.00|-5.00', 'an amount that rounds to zero has no sign');
    like($browser->wait_for('[aria-label="Top sellers"]', qr/./), qr/Nothing sold/, 'refunds are not top sellers');
    $browser->send_keys('input[type=date]', '01022099');
    ok($browser->wait_for('.heading p', qr/2 January 2099/), 'the figures follow a typed future date');
};

subtest 'the pipeline' => sub {
    $node->feed_events((map { make_current_sale(amount => "x$_", note => 'é' x 300) } 1 .. 3));
    $browser->visit($web->url('/pipeline'));
    $browser->wait_for('summary', qr/bad_value/);
    $browser->send_keys('summary', "\n");
    my $examples = $browser->wait_for('details pre', qr/./);
    like($examples, qr/…$/, 'a truncated example is marked');
    $node->feed_events('not json', make_current_sale(amount => 'later'));
    $browser->wait_for('summary', qr/malformed/);
    is($browser->wait_for('details pre', qr/./), $examples, 'an open reason stays open, with the same examples');

    # A recount of so few events is brief, so it is repeated until an update of the page falls within one.
    $browser->run(<<~'JS');
        const card = document.querySelector("[aria-label=Recount]");
        new MutationObserver(() => (window.recountText ||= card.hidden ? "" : card.innerText)).observe(card, {childList: true, subtree: true});
        JS
    my $run_recount = sub {
        $node->get_output('recount', '--dry-run', '--from', '2024-03-05T00:00:00Z', '--to', '2024-03-06T00:00:00Z');
        return $browser->run('return window.recountText');
    };
    like($node->wait_for('a recount on the page', $run_recount), qr/2024-03-05.* to 2024-03-06.*dry run/, 'a running recount is shown');

    kill 'KILL', ($node->get_worker_pids)[0];
    ok($browser->wait_for('h1', qr/1 restart/), 'a restart of the workers is shown');
    mkdir $node->path('held');
    my $size = -s $node->put_file('held/b.jsonl', qq{{"unrelated": 1}\n} x 100);
    $node->configure('source held' => {kind => 'file', path => 'held'}, 'source bus' => {kind => 'kafka', topics => 'sales', brokers => '127.0.0.1:' . Test::Util::reserve_port()});
    $node->run_json('reload');
    ok($browser->wait_for('[data-stat="File lag"] data', qr/^$size$/, 'value'), 'a held-back file is lag, beside a Kafka source');
    ok($browser->wait_for('[aria-label="Sources"] .detail', qr/b\.jsonl/), 'and its source says why');
};

subtest 'a narrow screen' => sub {
    $node->run_json('pause');
    for my $width (320, 390) {
        $browser->resize($width, 740);
        for my $view (['/', '#stores tbody a'], ['/store?id=W', 'tbody td'], ['/pipeline', 'summary']) {
            $browser->visit($web->url($view->[0]));
            $browser->wait_for($view->[1], qr/./);
            is_deeply($browser->run(<<~'JS'), [], "nothing is cut off in $view->[0] at $width px");
                return [...document.querySelectorAll("body :is(data, a, button, .name, .figure, .scroller, #freshness)")]
                    .filter((each) => each.getBoundingClientRect().right > innerWidth || each.scrollWidth > each.clientWidth + 1)
                    .map((each) => each.outerHTML.slice(0, 80));
                JS
        }
    }
    like($browser->wait_for('#warning', qr/attention/), qr/^Not live\. tillring is paused\. tillring needs attention/, 'a problem does not hide "Not live"');
    like($browser->wait_for('#freshness', qr/./), qr/\d+ (s|min)/, 'and the age is shown');
};

subtest 'windows of a day' => sub {
    my $daily_node = Test::Node->new(pipeline => {window => '1d'});
    my $daily_web = Test::Web->start($daily_node);
    $daily_node->append_events('in/a.jsonl', make_sale());
    $browser->visit($daily_web->url('/store?id=A'));
    unlike($browser->wait_for('.stats', qr/Sales today/), qr/00:00/, 'have no "00:00 to 00:00"');
};

done_testing;
