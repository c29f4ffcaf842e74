# Validation refuses mappings that would read every event and count it wrongly, and `check` helps to write one.
use v5.36;
use Test::More;
use Test::Doctor qw(assert_finding list_conditions);
use Test::Events qw(expand_time make_footfall make_inventory make_receipt make_sale);
use Test::Kafka;
use Test::Node;
use Test::Util qw(to_json);

my $time = expand_time('10:05');

sub create_node (%keys) { return Test::Node->new('source in' => {kind => 'file', path => 'in', %keys}) }

sub assert_refused ($node, $pattern) {
    for my $command (['check'], ['run', '--until-end']) {
        my $run = $node->run(@$command);
        is($run->{exit}, 1, "$command->[0] fails");
        like($run->{stderr}, $pattern, 'and names the remedy');
    }
    return is($node->get_status->{events}{read}, 0, 'nothing is committed');
}

sub run_and_get_total ($node) {
    $node->get_output('run', '--until-end');
    return $node->get_total;
}

subtest 'events with no type in a topic of something other than sales' => sub {
    my $kafka = Test::Kafka->start_mock;
    my %messages = (
        'sales'           => make_sale(type => undef, amount => 8),
        'inventory'       => make_inventory(type => undef, quantity => 500, unit_price => 4),
        'doorFootfall.v1' => make_footfall(type => undef),
        'stock-moves'     => make_inventory(),
        'stockupdates'    => make_inventory(type => undef, unit_price => 4),
        'stockholm'       => make_sale(type => undef, amount => 2),
    );
    $kafka->create_topic($_)->produce($_, [$messages{$_}]) for keys %messages;
    $kafka->create_topic('busy')->produce('busy', [$messages{sales}], times => 3000)->create_topic('empty_stock');
    my $create_node = sub ($topics, %keys) { Test::Node->new('source in' => $kafka->make_source_section($topics, %keys)) };

    my $node = $create_node->('sales, inventory');
    assert_refused($node, qr/topic "inventory" has events with no type.*type = inventory.*expr\.type/);
    $node->configure('source in' => {'expr.type' => q{CASE kafka_topic() WHEN 'invntory' THEN 'inventory' END}});
    like($node->run('check')->{stderr}, qr/topic "inventory" has events with no type/, 'an expr.type that is NULL gives no type');
    like($create_node->('stockupdates')->run('check')->{stderr}, qr/"stockupdates" has events with no type/, 'a compound name is recognised');
    $node->configure('source in' => {'expr.type' => q{CASE kafka_topic() WHEN 'inventory' THEN 'inventory' ELSE 'sale' END}});
    is(run_and_get_total($node), 8, 'with expr.type, the delivery is no sale');

    assert_refused($create_node->('busy, doorFootfall.v1'), qr/"doorFootfall.v1" has events with no type.*type = footfall/);
    is(run_and_get_total($create_node->('stockholm, stock-moves, empty_stock')), 2, 'other topics pass');
    is(run_and_get_total($create_node->('inventory', type => 'inventory')), 0, 'as does a source with a type');
};

subtest 'an id that names the receipt of each row' => sub {
    for my $settings ([pipeline => {dedupe => '1h'}], ['source in' => {updates => 'on'}]) {
        my $node = create_node('field.id' => 'receipt')->configure(@$settings);
        $node->put_file('in/a.csv', "event_time,store_id,receipt,line,sku,amount\n",
            map { "$time,A,R1,$_\n" } '1,milk,2', '2,milk,2', '3,tea,5');
        assert_refused($node, qr/id does not identify an event.*"R1".*"milk" and "tea".*expr\.id/);
        $node->configure('source in' => {'field.id' => undef, 'expr.id' => q{receipt || '-' || line}});
        is(run_and_get_total($node), 9, 'with an id of two columns, the item that was scanned twice counts twice');
    }

    my $node = create_node(updates => 'on', 'field.version' => 'version');
    $node->append_events('in/a.jsonl', map { make_sale(event_id => 'R1', sku => "sku$_", version => $_, amount => $_) } 1, 2);
    is(run_and_get_total($node), 2, 'a later version may change the sku');
};

subtest 'an envelope without its setting' => sub {
    my $row = {event_time => $time, store_id => 'A', amount => '9934'};
    my %fields = map { $_ => {field => $_, type => 'string'} } keys %$row;
    my %payload_paths = ('field.time' => 'payload.event_time', 'field.store' => 'payload.store_id', 'field.amount' => 'payload.amount');
    my $create_node = sub {
        my $node = create_node(%payload_paths);
        $node->append_events('in/a.jsonl', to_json({schema => {type => 'struct', fields => [values %fields]}, payload => $row}));
        return $node;
    };
    is(run_and_get_total($create_node->()), 9934, 'a Connect envelope with no decimal needs no setting');

    $fields{amount} = {field => 'amount', type => 'bytes', name => 'org.apache.kafka.connect.data.Decimal', parameters => {scale => '4'}};
    assert_refused($create_node->(), qr/envelope = connect.*fields seen are: amount, event_time, store_id/);

    my $node = create_node(map { s/payload/after/r } %payload_paths);
    $node->append_events('in/a.jsonl', to_json({op => 'c', before => undef, after => $row, source => {table => 'sales'}}));
    assert_refused($node, qr/Debezium changes.*envelope = debezium/);
};

subtest 'Debezium changes in a file, with no id' => sub {
    my $node = create_node(envelope => 'debezium');
    my $make_change = sub ($op, $amount) { to_json({op => $op, after => {id => 1, event_time => $time, store_id => 'A', amount => $amount}}) };
    $node->append_events('in/a.jsonl', $make_change->(c => 1), $make_change->(u => 5));
    assert_refused($node, qr/Debezium update has neither a Kafka key nor an id.*field\.id/);
    $node->configure('source in' => {'field.id' => 'id'});
    is(run_and_get_total($node), 5, 'with field.id, the update replaces the row');

    $node = create_node(envelope => 'debezium');
    $node->append_events('in/a.jsonl', $make_change->(c => 1));
    is(run_and_get_total($node), 1, 'inserts need no id');
    $node->append_events('in/a.jsonl', $make_change->(u => 5));
    $node->run('run', '--until-end');
    is($node->get_total, 1, 'an update after validation is not counted');
    like($node->export_table('rejects')->[0]{detail}, qr/Debezium update.*field\.id/, 'but rejected');
};

subtest 'a mapped field that stops appearing' => sub {
    my $node = create_node('field.quantity' => 'qty', 'field.category' => 'dept');
    my $make_sale = sub (%fields) { make_sale(amount => undef, unit_price => 2, dept => 'tea', qty => 6, %fields) };
    $node->append_events('in/a.jsonl', $make_sale->());
    $node->start->wait_for_events(counted => 1);

    $node->append_events('in/a.jsonl', ($make_sale->(qty => undef, units => 6)) x 300);
    $node->wait_for_events(rejected => 300);
    is($node->get_total, 12, 'sales with a price and no quantity are rejected');
    assert_finding($node, absent_field => qr/field quantity has stopped appearing in source in.*field\.quantity = qty.* 300 events/s);

    $node->append_events('in/a.jsonl', ($make_sale->(dept => undef)) x 200);
    $node->wait_for_events(counted => 201);
    assert_finding($node, absent_field => qr/field\.category = dept/);

    $node->append_events('in/a.jsonl', $make_sale->(), (make_footfall()) x 300);
    $node->wait_for_events(counted => 502);
    is_deeply([grep { $_ eq 'absent_field' } @{ list_conditions($node) }], [], 'the finding ends when the field is back');
};

subtest 'a path of an expression that no event has' => sub {
    my $node = create_node(where => 'voided_at IS NULL', 'expr.amount' => 'amount - coalesce(discount, $.discount, 0)',
        'field.return_lines' => 'refunds');
    $node->append_events('in/a.jsonl', make_receipt(cancelled_at => \'null', discount => 0));
    my $run = $node->run('check');
    is($run->{exit}, 0, 'may be rare, so check passes');
    is_deeply([$run->{stderr} =~ /(\S+ names "[^"]+")/g],
        ['field.return_lines names "refunds"', 'expr.amount names "discount"', 'where names "voided_at"'], 'with a warning');
};

subtest 'a mistyped path in a filter' => sub {
    my $node = create_node();
    $node->append_events('in/a.jsonl', map { make_sale(amount => $_, status => 'paid', cancelledAt => $_ == 1 ? $time : \'null') } 1, 2);
    my %patterns = (
        q{where = phase = 'paid'}      => qr/where names "phase".* drops every event \(2 tried\).*fields seen are: .*status/,
        q{where = status = paid}       => qr/where names "paid".*single quotes/,
        q{line_where = phase = 'paid'} => qr/line_where names "phase".* drops every line/,
        q{where = canceled_at IS NULL} => qr/where names "canceled_at".*did you mean "cancelledAt"/,
    );
    for my $setting (sort keys %patterns) {
        assert_refused($node->configure('source in' => {where => undef, line_where => undef, split / = /, $setting, 2}), $patterns{$setting});
    }
    assert_refused($node->configure('source in' => {where => undef, 'expr.category' => q{coalesce(stauts, 'none')}}),
        qr/expr\.category names "stauts".*did you mean "status"/);
    $node->configure('source in' => {'expr.category' => undef, where => 'coalesce(canceled_at, cancelledAt) IS NULL'});
    is(run_and_get_total($node), 2, 'a filter may name both spellings');

    $node = create_node(where => 'member_id IS NOT NULL');
    $node->append_events('in/a.jsonl', map { make_sale(amount => $_) } 1 .. 1500);
    $node->start->wait_for_log(qr/held back.*"member_id"/);
    is($node->get_status->{events}{read}, 0, 'a daemon holds the source back while the filter drops everything');
    $node->append_events('in/b.jsonl', make_sale(amount => 7, member_id => 1));
    $node->wait_for_events(counted => 1, ignored => 1500);
    is($node->get_total, 7, 'and counts it once the rare path appears');
};

subtest 'base64 decimals without a schema' => sub {
    my $make_change = sub ($id, %row) { to_json({op => 'c', after => {id => $id, event_time => $time, store_id => 'A', %row}}) };
    my $node = create_node(envelope => 'debezium', 'field.id' => 'id');
    $node->append_events('in/a.jsonl', $make_change->(1, amount => 'D0JA'), $make_change->(2, amount => '9934'));
    assert_refused($node, qr/base64 decimal.*decimal\.handling\.mode/);

    $node = create_node();
    $node->append_events('in/a.jsonl', map { make_sale(amount => \qq{"$_"}) } qw(D0JA AfQ= 9934));
    assert_refused($node, qr/base64 decimals/);

    for my $keys ({}, {'expr.amount' => 'coalesce(amount, unit_price * quantity)'}) {
        $node = create_node(envelope => 'debezium', 'field.id' => 'id', %$keys);
        $node->append_events('in/a.jsonl', $make_change->(1, amount => '12.50'), $make_change->(2, amount => 1000),
            $make_change->(3, amount => '9934'), $make_change->(4, lines => [{unit_price => 1, quantity => '+123'}]));
        $node->run('run', '--until-end');
        is($node->get_total, 1012.5, 'text that is both base64 and a number is not counted');
        is(scalar(grep { $_->{detail} =~ /may be a base64 decimal.*decimal = \./ } @{ $node->export_table('rejects') }), 2, 'but rejected');
        $node->configure('source in' => {decimal => '.'})->get_output('rejects', 'retry');
        is($node->get_total, 11069.5, 'until decimal states that numbers are digits');
    }
};

subtest 'quotes in an expression belong to the SQL' => sub {
    my $node = create_node('expr.store' => q{'WEB'  # online}, 'expr.amount' => q{"net total"}, where => q{"note = 'gift'"});
    $node->append_events('in/a.jsonl', make_sale('net total' => 3, note => q{it's #1 ;}));
    assert_refused($node, qr/where = "note = 'gift'" names a path that no event has; double quotes/);
    $node->configure('source in' => {where => q{note = 'it''s #1 ;' ; a comment}})->get_output('run', '--until-end');
    is($node->get_total('total_sales', store_id => 'WEB'), 3, 'a lone text, a lone path, and # in a text keep their meaning');
};

subtest 'an unknown name' => sub {
    my $node = create_node('field.discount' => 'off');
    like($node->run('check')->{stderr}, qr/field\.discount.*the valid names are: type, time/, 'of a field lists the fields');
    $node = create_node();
    $node->append_events('in/a.jsonl', make_sale());
    $node->get_output('run', '--until-end');
    like($node->run('export', 'products')->{stderr}, qr/the valid names are: sales/, 'of a table lists the tables');
    like($node->run('export', 'sale')->{stderr}, qr/did you mean "sales"/, 'unless one is close');
};

subtest 'check suggests a mapping' => sub {
    my %feeds = (
        'a.csv'   => ["Sales report,,\n\nDate,Time,Store No,Department,Qty,Unit Price\n2024-03-05,10:05,7,tea,2,3.50\n", qr/^ +Date, Time, Store No,/m],
        'a.jsonl' => [
            to_json({shop => {id => 7}, createdAt => $time, tags => ['x'], taxes => [{name => 'VAT', amount => 1}],
                checks => [{voided => \0, items => [{note => 'x', amount_cents => 200}, {itemId => 'a', amount_cents => 500}]}]}) . "\n",
            qr/^ +createdAt, shop\.id, tags\[0\]\n.*in each element of checks\[\]\.items: amount_cents, note, itemId$/ms
        ],
    );
    for my $name (sort keys %feeds) {
        my $node = create_node();
        $node->put_file("in/$name", $feeds{$name}[0]);
        my $output = $node->run('check')->{stdout};
        like($output, $feeds{$name}[1], "$name: the paths are listed");
        $node->configure('source in' => {$output =~ /^ {4}([\w.]+) = (.*)$/mg});
        unlike($node->get_output('check'), qr/suggested/, 'a source whose mapping fits gets no suggestion');
        is(run_and_get_total($node), 7, 'the suggested settings count the feed');
    }
};

done_testing;
