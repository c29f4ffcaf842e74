# recount with declared tables, updates, provisional events, time zones and sinks.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;
use Test::Recount qw(assert_refusal export_totals format_range make_day_sales);
use Test::Util qw(from_json read_file);

sub create_node (%sections) {
    return Test::Node->new(pipeline => {workers => 2, shards => 4}, 'source s' => {kind => 'file', path => 'in'})->configure(%sections);
}

sub assert_equals_fresh_run ($node, $name, @tables) {
    my $state = 'fresh-' . $node->get_status->{batch};
    $node->get_output('run', '--until-end', '--state', $state);
    my $export = sub (@options) { [export_totals($node, @options), map { $node->get_output('export', $_, @options) } @tables] };
    return is_deeply($export->(), $export->('--state', $state), $name);
}

subtest 'declared tables' => sub {
    my $node = create_node();
    $node->append_events("in/$_.jsonl", make_day_sales($_)) for 4, 5;
    $node->start->wait_for_events(counted => 20);
    my %table = (group_by => 'category', window => '1d', 'measure.revenue' => 'sum(amount)');
    $node->configure('table daily' => \%table, 'table chain' => {%table, per => 'chain'}, 'source s' => {'field.category' => 'department'});
    $node->get_output('reload');
    like($node->get_output('recount', format_range(4, 5), '--table', 'daily'), qr/revenue +- +110\.0000/, '--table fills in the past');
    is_deeply([$node->get_total(total_sales => category => 'old'), $node->export_table('chain')], [110, []], 'and leaves the other tables');
    is_deeply({map { $_->{name} => defined $_->{since} } @{ $node->get_status->{tables} }}, {daily => '', chain => 1}, 'status shows which is complete');
    assert_refusal($node, [format_range(5), '--store', 'A'], 2, qr/table chain has per = chain/, '--store for a table per chain');
    assert_refusal($node, [qw(--from 2024-03-05T10:00 --to 2024-03-06)], 2, qr/splits a window of table/, 'a range that splits the window of a table');
    assert_refusal($node, [format_range(5), '--table', 'weekly'], 2, qr/no table "weekly"/, 'an unknown table');
    $node->configure('source s' => {'field.category' => 'category'})->get_output('reload');
    $node->get_output('recount', format_range(4, 5));
    $node->stop;
    assert_equals_fresh_run($node, 'every table follows a recount', qw(daily chain));
};

subtest 'a removal that took the version of a sale outside the range' => sub {
    my $node = create_node('source s' => {updates => 'on', 'field.version' => 'version', 'type.cancel' => 'cancel'});
    $node->append_events('in/a.jsonl', make_sale(id => 'x', version => 900, time => '2024-03-09T10:00:00Z'));
    $node->get_output('run', '--until-end');
    $node->append_events('in/b.jsonl', make_day_sales(5), make_sale(id => 'x', version => 100), make_sale(id => 'x', type => 'cancel'),
        make_sale(id => 'x', version => 500, amount => 1000));
    $node->get_output('run', '--until-end');
    $node->get_output('recount', format_range(5));
    is($node->get_total('total_sales'), 55, 'still beats a lower version inside it');
};

subtest 'updates' => sub {
    my $node = create_node('source s' => {updates => 'on'});
    $node->append_events('in/a.jsonl', make_day_sales(5));
    $node->append_events('in/b.jsonl', make_sale(id => '5-1', time => '2024-03-09T10:00:00Z', amount => 100, department => 'new'));
    $node->get_output('run', '--until-end');
    $node->configure('source s' => {'field.category' => 'department'})->get_output('recount', format_range(5));
    is($node->get_total(total_sales => category => 'new'), 54, 'a sale that was moved out of the range stays out');
    is($node->run_json('recount', format_range(5))->{changed_windows}, 0, 'and its earlier version is not reported as a change');
    $node->get_output('recount', format_range(9));
    $node->append_events('in/c.jsonl', make_sale(id => '5-3', amount => 1000, department => 'new'));
    $node->get_output('run', '--until-end');
    assert_equals_fresh_run($node, 'a later version replaces what the recount added');
};

subtest 'with updates, only the input of the range is read' => sub {
    my $node = create_node('source s' => {updates => 'on', 'field.version' => 'v', 'type.cancel' => 'cancel'});
    my @later = (time => '2024-03-09T10:00:00Z', v => 2, department => 'new');
    $node->append_events('in/4.jsonl', make_sale(id => '5-2', type => 'cancel', store => undef, @later));
    $node->get_output('run', '--until-end');
    $node->append_events("in/$_.jsonl", make_day_sales($_, v => 1)) for 5, 6;
    $node->append_events('in/9.jsonl', make_sale(id => '5-1', amount => 100, @later), make_sale(id => '5-3', type => 'cancel', @later));
    $node->start->wait_for_events(read => 23);
    $node->configure('source s' => {'field.category' => 'department'})->get_output('reload');
    cmp_ok($node->run_json('recount', format_range(5))->{events}, '<=', 11, 'the other days are not read');
    is($node->get_total(total_sales => category => 'new'), 55 - 1 - 2 - 3, 'their amendments and removals still apply');
    $node->configure('source s' => {updates_ttl => '400d'})->get_output('reload');
    is($node->run_json('recount', format_range(5))->{events}, 23, 'with updates_ttl, everything is read');
};

subtest 'updates, turned on later' => sub {
    my $node = create_node();
    $node->append_events('in/5.jsonl', make_day_sales(5));
    $node->append_events('in/9.jsonl', make_sale(id => '5-1', time => '2024-03-09T10:00:00Z', amount => 100));
    $node->get_output('run', '--until-end');
    $node->configure('source s' => {updates => 'on'})->get_output('recount', format_range(5));
    is($node->get_total, 154, 'an amendment outside the range replaces its sale');
};

subtest 'updates and given paths' => sub {
    my $node = create_node('source s' => {updates => 'on', 'field.version' => 'v', 'type.cancel' => 'cancel'},
        'table daily' => {window => '1d', 'measure.revenue' => 'sum(amount)'});
    my @later = (time => '2024-03-07T12:00:00Z', v => 2);
    my $get_days = sub { +{map { substr($_->{window_start}, 8, 2) => 0 + $_->{revenue} } @{ $node->export_table('daily') }} };
    $node->append_events('in/a.jsonl', map { make_sale(id => $_, v => 1, amount => $_) } 1, 2, 4, 8);
    $node->append_events('in/b.jsonl', make_sale(id => 1, amount => 10, @later), make_sale(id => 2, amount => 20, @later),
        make_sale(id => 4, type => 'cancel', @later));
    $node->get_output('run', '--until-end');
    $node->append_events('corrected.jsonl', (map { make_sale(id => $_, v => 1, amount => $_) } 1, 4), make_sale(id => 2, v => 3, amount => 200),
        make_sale(id => 8, v => 1, amount => 800));
    is($node->run_json('recount', format_range(5), 'corrected.jsonl')->{totals}[0]{after}{total_sales}, '1000.0000', 'the printed total');
    is_deeply([$node->get_total, $get_days->()], [1010, {'05' => 1000, '07' => 10}], 'the highest version of each sale counts, wherever it is');
    $node->get_output('recount', format_range(@$_)) for [7], [5], [1, 9];
    is_deeply([$node->get_total, $get_days->()], [1010, {'05' => 1000, '07' => 10}], 'also after later recounts');
    $node->append_events('in/c.jsonl', map { make_sale(id => $_, amount => 5, @later, v => 4) } 1, 2);
    $node->get_output('run', '--until-end');
    is_deeply($get_days->(), {'05' => 800, '07' => 10}, 'and a later version replaces it');
};

subtest 'provisional events' => sub {
    my $node = create_node('dimension products' => {path => 'products.csv'});
    $node->put_file('products.csv', "sku,category\nother,other\n");
    $node->append_events("in/$_.jsonl", make_day_sales($_, category => undef, sku => 'wrong', barcode => 'right')) for 4, 5;
    $node->get_output('run', '--until-end');
    $node->configure('source s' => {'field.sku' => 'barcode'})->get_output('recount', format_range(5));
    $node->put_file('products.csv', "sku,category\nwrong,old\nright,new\n");
    $node->get_output('run', '--until-end');
    is_deeply([map { $node->get_total(total_sales => category => $_) } qw[old new (unknown)]], [55, 55, 0], 'each moves once, by its recounted sku');
};

subtest 'a store whose zone changes' => sub {
    my $node = create_node('dimension stores' => {path => 'stores.csv'});
    $node->put_file('stores.csv', "store_id,timezone\nA,UTC\nB,UTC\n");
    $node->append_events("in/$_.jsonl", map { s/Z"/"/r } make_day_sales($_)) for 4, 5;
    $node->start->wait_for_events(counted => 20);
    $node->put_file('stores.csv', "store_id,timezone\nA,Asia/Tokyo\nB,UTC\n");
    $node->get_output('reload');
    my $find_command = sub { ($node->run('doctor')->{stdout} =~ s/\s+/ /gr =~ /tillring recount (--from \S+ --to \S+ --store A)/)[0] // '' };
    $node->get_output('recount', split ' ', $find_command->());
    is($find_command->(), '', 'the recount that doctor prints clears its finding');
    $node->stop;
    assert_equals_fresh_run($node, 'and moves the windows to the new zone');
};

subtest 'a sink' => sub {
    my $node = create_node('sink out' => {kind => 'file', path => 'out', tables => 'sales'});
    $node->append_events('in/a.jsonl', make_sale(amount => 5, department => 'new'));
    $node->get_output('run', '--until-end');
    $node->configure('source s' => {'field.category' => 'department'})->get_output('recount', format_range(5));
    my @rows = map { from_json($_) } map { split /\n/, read_file($_) } sort glob $node->path('out/{*,*/*}.jsonl');
    is_deeply({map { $_->{category} => 0 + $_->{total_sales} } @rows}, {dairy => 0, new => 5}, 'gets zeros for the row that is gone');
};

done_testing;
