# A new source is validated before any of its events is committed.
use v5.36;
use Test::More;
use Test::Events qw(expand_time make_footfall make_receipt make_sale);
use Test::Files qw(make_sale_lines);
use Test::Kafka;
use Test::Node;
use Test::Util qw(append_file);

sub make_source_section (%keys) { return ('source in' => {kind => 'file', path => 'in', %keys}) }

subtest 'a skip path that no event has' => sub {
    my $node = Test::Node->new(make_source_section(skip => 'viod=true, viod=1, status=VOID, gift=true'));
    $node->append_events('in/a.jsonl', make_sale(void => \'true', status => 'OK'), make_receipt(lines => [{amount => 2, gift => \'null'}]));
    for my $command (['check'], ['run', '--until-end']) {
        my $run = $node->run(@$command);
        is($run->{exit}, 0, "does not fail $command->[0]");
        like($run->{stderr}, qr/warning.*skip names "viod", which.*fields seen are:.* void/, 'the warning names only the missing path');
    }
    $node->configure(make_source_section(skip => 'void=true'));
    is($node->run('check')->{stderr}, '', 'a path that is there draws no warning');
};

subtest 'footfall does not validate the mapping of sales' => sub {
    my $node = Test::Node->new(make_source_section('field.category' => 'dept'));
    $node->append_events('in/a.jsonl', make_footfall());
    $node->start->wait_for_events(counted => 1);
    is_deeply([map { $_->{footfall} } @{ $node->export_table('stores') }], [1], 'a daemon commits footfall without waiting for a sale');

    $node = Test::Node->new;
    $node->put_file('in/a.jsonl', (make_footfall() . "\n") x 999);
    $node->put_file("in/b$_.jsonl", "\n" x $_) for 1 .. 500;
    $node->append_events('in/c.jsonl', make_sale());
    my $run = $node->run('run', 'in', '--field', 'category=dept');
    is($run->{exit}, 1, 'a bounded run validates the first sale');
    is($node->get_status->{events}{read}, 0, 'and commits nothing');
};

subtest 'a followed CSV that is written a row at a time' => sub {
    for my $title ('', "Sales report\n") {
        my $node = Test::Node->new(make_source_section());
        my $header = "event_time,store_id,amount\n";
        my $path = $node->put_file('in/a.csv', $title || $header);
        $node->start->wait_for('its start to be read', sub { $node->get_status->{batch} > 0 });
        append_file($path, $title && $header, expand_time('10:05') . ",A,3\n");
        $node->wait_for_events(counted => 1);
        is($node->get_total, 3, $title ? 'after a title' : 'after its header');
    }
};

subtest 'a file corrected under a daemon' => sub {
    my $node = Test::Node->new(make_source_section());
    $node->append_events('in/a.jsonl', make_sale(store => undef));
    $node->start->wait_for_log(qr/held back/);
    $node->put_file('in/a.jsonl', make_sale_lines(5));
    $node->get_output('reload');
    is($node->wait_for_events(counted => 1)->{events}{read}, 1, 'is validated again at a reload');
};

subtest 'CSV without a .csv extension' => sub {
    my $node = Test::Node->new;
    $node->put_file('a.txt', "event_time,store_id,amount\n", expand_time('10:05') . ",A,3\n");
    like($node->run('run', 'a.txt')->{stderr}, qr/another format.*--format/, 'is refused with the option');
    $node->get_output('run', 'a.txt', '--format', 'csv');
    is($node->get_total, 3, '--format csv reads the file');
};

subtest 'check predicts what a run would do' => sub {
    my $node = Test::Node->new(make_source_section(from => expand_time('10:00')));
    $node->append_events('in/a.jsonl', make_sale(time => '09:00'), make_sale(), make_sale(time => '2999-01-01T00:00Z'));
    like($node->get_output('check'), qr/T09:00:00Z; ignored.*T10:00:00Z\n.*rejected as future/s, 'with events out of time');

    $node->run('run', '--until-end');
    $node->put_file('stores.csv', "store_id,timezone\nA,Asia/Tokyo\n");
    my $check = $node->configure('dimension stores' => {path => 'stores.csv'})->run('check');
    is($check->{exit}, 0, 'and a new zone for a store that has data is no error');
};

subtest 'check on a topic that is read from its end' => sub {
    my $kafka = Test::Kafka->start_mock->create_topic('sales')->produce('sales', [make_sale(store => 'Last')]);
    my $node = Test::Node->new('source in' => $kafka->make_source_section('sales', start => 'latest'));
    like($node->get_output('check'), qr/sale in store Last/, 'shows its newest events');
};

done_testing;
