# What only a real broker can show: gaps, recreated topics, transactions, codecs, logins and outages.
use v5.36;
use Test::More;
use Test::Events qw(format_iso_time make_sale);
use Test::Kafka;
use Test::Node;
use Test::Util qw(find_shared_data from_csv read_file);

my $kafka = Test::Kafka->start_real('--secure');

sub make_sales (@amounts) {
    return [map { make_sale(amount => $_) } @amounts];
}

sub create_node ($topic, %keys) {
    return Test::Node->new(pipeline => {workers => 2, late => 'drop'}, 'source in' => $kafka->make_source_section($topic, %keys));
}

sub run_and_get_total ($node) {
    $node->get_output('run', '--until-end');
    return $node->get_total;
}

sub assert_failure ($run, $pattern, $name) {
    is($run->{exit}, 1, $name);
    return like($run->{stderr}, $pattern, 'the error names the cause');
}

sub get_source_status ($node) { return $node->get_status->{sources}[0] }

# Waits until the watermark has closed store A's 10:00 window, which only a late event can show.
sub wait_for_closed_window ($node, $topic) {
    my $is_late = sub {
        my $read = $node->get_status->{events}{read};
        $kafka->produce($topic, make_sales(0));
        return $node->wait_for_events(read => $read + 1)->{events}{rejected};
    };
    return $node->wait_for('the window to close', $is_late);
}

my %login = ('kafka.sasl.username' => 'tillring', 'kafka.sasl.password' => 'tillring-secret');

sub create_secure_node ($listener, %keys) {
    return create_node('secure', brokers => $kafka->brokers($listener), 'kafka.security.protocol' => $listener, %keys);
}

# These runs take seconds to fail, so they run concurrently with the other subtests.
$kafka->create_topic('secure')->produce('secure', make_sales(5));
my %failing_runs = map { $_->[0] => $_->[1]->spawn('run', '--until-end') } (
    [missing   => create_node('absent')],
    [untrusted => create_secure_node('SSL')],
    [password  => create_secure_node('SASL_PLAINTEXT', %login, 'kafka.sasl.mechanisms' => 'PLAIN', 'kafka.sasl.password' => 'wr0ng')],
    [scram     => create_secure_node('SASL_PLAINTEXT', %login, 'kafka.sasl.mechanisms' => 'SCRAM-SHA-256')],
);

subtest 'empty and uneven partitions' => sub {
    my @day = map { make_sale(time => sprintf '%02d:30', $_) } 0 .. 23;
    $kafka->create_topic('uneven', 3)->produce('uneven', \@day)->produce('uneven', [map { ($_) x 1000 } @day], partition => 1);
    my $node = create_node('uneven')->configure(pipeline => {batch_events_max => 500})->start;
    is($node->wait_for_events(read => 24_024)->{events}{rejected}, 0, 'make nothing late');
    ok(wait_for_closed_window($node, 'uneven'), 'and do not hold a window open');
    is($node->get_total, 24_024, 'every sale counts');
};

subtest 'a gap' => sub {
    my $node = create_node('gap')->configure(pipeline => {late => 'correct'});
    $kafka->create_topic('gap')->produce('gap', make_sales((1) x 10));
    run_and_get_total($node);
    $kafka->produce('gap', make_sales((100) x 40, 2))->delete_records('gap', 0, 50);
    assert_failure($node->run('run', '--until-end'), qr{gap/0 .* 10-49 .* on_gap}x, 'stops the source');
    is($node->get_total, 10, 'no message after the gap is read');
    $node->configure('source in' => {on_gap => 'skip'});
    is(run_and_get_total($node), 12, 'on_gap = skip goes on');
    $node->start->wait_for('the gap', sub { @{ get_source_status($node)->{gaps} } });
    is_deeply([@{ get_source_status($node)->{gaps}[0] }{qw(topic partition first last)}], ['gap', 0, 10, 49], 'status lists the gap');
};

subtest 'a recreated topic' => sub {
    for my $count (3, 5, 10) {
        my $topic = "again$count";
        my $node = create_node($topic)->configure(pipeline => {late => 'correct'});
        $kafka->create_topic($topic)->produce($topic, make_sales((1) x 5));
        run_and_get_total($node);
        $kafka->delete_topic($topic)->create_topic($topic)->produce($topic, make_sales((10) x $count));
        assert_failure($node->run('run', '--until-end'), qr/recreated/, "with $count messages for 5 stops the source");
        is($node->get_total, 5, 'no message of the new topic is read');
        $node->configure('source in' => {on_gap => 'skip'});
        is(run_and_get_total($node), 5 + 10 * $count, 'on_gap = skip reads them all');
    }
    my $node = create_node('again10', on_gap => 'skip')->configure(pipeline => {late => 'correct'})->start;
    $node->wait_for_events(counted => 10);
    $kafka->delete_topic('again10');
    $node->wait_for('a problem', sub { get_source_status($node)->{problem} });
    $kafka->create_topic('again10')->produce('again10', make_sales((1) x 20));
    $node->wait_for_events(counted => 30);
    is($node->get_total, 120, 'a running daemon also reads the new topic from its start');
};

subtest 'a topic that is deleted while it is read' => sub {
    $kafka->create_topic('deleted', 4)->produce('deleted', [make_sale()], times => 200_000, codec => 'lz4');
    my ($daemon, $bounded) = map { create_node('deleted')->configure(pipeline => {batch_events_max => 2}) } 1 .. 2;
    $daemon->start->wait_for_events(read => 1);
    $bounded->start('--until-end')->wait_for_events(read => 1);
    $kafka->delete_topic('deleted');
    assert_failure($bounded->daemon->finish, qr/"deleted" does not exist/, 'fails a bounded run');
    like($daemon->wait_for('a problem', sub { get_source_status($daemon)->{problem} }), qr/deleted/, 'a daemon reports it');
    is($daemon->stop->{exit}, 0, 'the daemon stops cleanly');
};

subtest 'start' => sub {
    $kafka->create_topic('grown', 2)->produce('grown', [map { +{value => make_sale(amount => $_), timestamp_ms => 1000 * (time - $_)} } 900, 300]);
    is(run_and_get_total(create_node('grown', start => format_iso_time(time - 600))), 300, 'can be a time');
    my $node = create_node('grown', start => 'latest')->start;
    $node->wait_for('the start to be saved', sub { $node->get_status->{batch} && @{ get_source_status($node)->{splits} } });
    $kafka->grow_topic('grown', 3)->produce('grown', make_sales(1, 1, 1), partition => 2);
    $node->wait_for_events(counted => 3);
    is($node->get_total, 3, 'latest does not apply to a partition that is added');
};

subtest 'transactions' => sub {
    my $node = create_node('paid')->configure(pipeline => {late => 'correct'});
    $kafka->create_topic('paid')->produce('paid', make_sales(5), transaction => 'commit');
    $kafka->produce('paid', make_sales(100), transaction => 'abort')->produce('paid', make_sales(2), transaction => 'open');
    is(run_and_get_total($node), 5, 'only committed transactions count, and neither a marker nor an open transaction blocks the run');
    $node->start;
    $kafka->end_transaction('commit');
    $node->wait_for_events(counted => 2);
    $node->wait_for('the last marker', sub { ($kafka->get_group_offsets('tillring', 'paid')->[0] // 0) == 6 });
    is_deeply([$node->get_total, get_source_status($node)->{lag}], [7, 0], 'the last marker leaves no lag');
};

subtest 'codecs' => sub {
    $kafka->create_topic('packed');
    $kafka->produce('packed', make_sales((1) x 20_000), codec => $_) for qw(none gzip snappy lz4 zstd);
    $kafka->produce('packed', [make_sale(note => 'x' x 900_000)]);
    is(run_and_get_total(create_node('packed')), 100_001, 'are all read, as is a message larger than a fetch');
};

subtest 'TLS and SASL' => sub {
    my %ca_settings = ('kafka.ssl.ca.location' => $kafka->ca_file);
    is(run_and_get_total(create_secure_node('SSL', %ca_settings)), 5, 'TLS');
    is(run_and_get_total(create_secure_node('SASL_SSL', %ca_settings, %login, 'kafka.sasl.mechanisms' => 'PLAIN')), 5, 'a login over TLS');
    assert_failure($failing_runs{untrusted}->finish, qr/certificate/, 'an unknown certificate fails');
    my $run = $failing_runs{password}->finish;
    assert_failure($run, qr/Invalid username or password/, 'a wrong password fails');
    unlike($run->{stderr}, qr/wr0ng/, 'the password is not logged');
    $run = $failing_runs{scram}->finish;
    ok($run->{exit} == 0 || $run->{stderr} =~ /SCRAM.*2\.6\.1/, 'SCRAM works, or the error names the library to use');
};

subtest 'the connection for larger fetches cannot be made' => sub {
    my $node = create_secure_node('SSL', topics => 'regrown')->configure(pipeline => {workers => 1, batch_events_max => 70});
    my $ca_path = $node->put_file('ca.pem', read_file($kafka->ca_file));
    $kafka->create_topic('regrown', 8)->produce('regrown', make_sales((1) x 8), spread => 8);
    $node->configure('source in' => {'kafka.ssl.ca.location' => $ca_path})->start->wait_for_events(counted => 8);
    unlink $ca_path;
    $kafka->produce('regrown', make_sales((1) x 6000), spread => 8, properties => {'batch.num.messages' => 5});
    ok($node->wait_for_log(qr/cannot set up Kafka.*ssl\.ca\.location/), 'the cause is named');
    $node->stop;
    $node->put_file('ca.pem', read_file($kafka->ca_file));
    is(run_and_get_total($node), 6008, 'and what was read until then counts once');
};

assert_failure($failing_runs{missing}->finish, qr/"absent" does not exist/, 'a missing topic fails');

SKIP: {
    my $events = find_shared_data('journey/events.jsonl.gz') or skip 'needs the optional shared data', 3;
    my $expected = from_csv(read_file(find_shared_data('journey/expected-sales.csv.gz')));
    my @columns = sort keys %{ $expected->[0] };
    my $format_rows = sub ($rows) {
        join "\n", map { join ',', map { /\A-?\d+\.\d+\z/ ? 0 + $_ : $_ } @$_{@columns} } @$rows;
    };
    $kafka->create_topic('journey', 6)->produce('journey', [split /\n/, read_file($events)], spread => 6, codec => 'lz4');
    for my $workers (1, 2, 4) {
        my $node = create_node('journey')->configure(pipeline => {workers => $workers});
        $node->get_output('run', '--until-end');
        ok($format_rows->($node->export_table('sales')) eq $format_rows->($expected), "a year of real sales, with $workers workers");
    }
}

subtest "a flipped bit on the broker's disk" => sub {
    $kafka->create_topic('corrupt')->produce('corrupt', make_sales(1234));
    open my $segment, '+<:raw', $kafka->get_first_segment_path('corrupt') or die $!;
    seek $segment, index(read_file($kafka->get_first_segment_path('corrupt')), '"amount":1234'), 0;
    print {$segment} '"amount":9234';
    close $segment;
    my $node = create_node('corrupt');
    assert_failure($node->run('run', '--until-end'), qr/corrupt\/0.*CRC/, 'stops the source');
    is($node->get_total, 0, 'and changes no total');
};

subtest 'a broker outage that is longer than idle' => sub {
    $kafka->create_topic('away', 2)->produce('away', [make_sale(time => '09:05')]);
    my $node = create_node('away')->configure(pipeline => {idle => '1s'})->start;
    $node->wait_for_events(counted => 1);
    $node->get_output('pause');
    $kafka->produce('away', [make_sale(time => '12:00', amount => 2)]);
    $kafka->produce('away', [make_sale(time => '10:10', amount => 4)], partition => 1)->stop;
    $node->restart;
    like($node->wait_for('a problem', sub { get_source_status($node)->{problem} }), qr/away/, 'is reported');
    $kafka->start;
    is($node->wait_for_events(read => 3)->{events}{rejected}, 0, 'makes nothing late');
    is($node->get_total, 7, 'and loses nothing');
    ok($node->wait_for('the problem to clear', sub { !get_source_status($node)->{problem} }), 'the problem clears');
};

done_testing;
