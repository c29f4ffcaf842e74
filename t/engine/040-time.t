# Each store has its own watermark, and no wrong clock, backlog or restart makes a valid sale late.
use v5.36;
use Test::More;
use Test::Events qw(expand_time format_iso_time make_footfall make_sale);
use Test::Node;

my ($now, $day_s) = (time, 86_400);

sub create_node (%pipeline) {
    my $node = Test::Node->new(pipeline => \%pipeline, 'source s' => {kind => 'file', path => 'in'});
    mkdir $node->path('in');
    return $node;
}

sub append_and_run ($node, @events) {
    $node->append_events('in/a.jsonl', @events);
    return $node->run('run', '--until-end')->{exit};
}

sub list_windows ($node) { return [map { "$_->{window_start} $_->{window_end} " . ($_->{total_sales} + 0) } @{ $node->export_table('sales') }] }
sub list_reject_reasons ($node) { return [map { $_->{reason} } @{ $node->export_table('rejects') }] }

sub wait_for_watermark ($node, $time) {
    return $node->wait_for("a watermark of $time", sub { ($node->get_status->{watermark}{newest} // '') ge $time });
}

for my $late (qw(correct drop)) {
    subtest "one fast clock, late = $late" => sub {
        my $node = create_node(late => $late);
        append_and_run($node, make_sale(amount => 5), make_sale(store => 'B', time => format_iso_time($now + 365 * $day_s)), make_sale(time => '10:06', amount => 7));
        append_and_run($node, make_sale(time => '10:07'));
        is($node->get_total, '13', 'the sales with valid times count');
        is_deeply(list_reject_reasons($node), ['future'], 'the future sale is rejected');
    };

    subtest "another store's progress, late = $late" => sub {
        my $node = create_node(late => $late)->start;
        $node->append_events('in/a.jsonl', make_sale(time => '14:00'));
        wait_for_watermark($node, expand_time('13:59'));
        $node->append_events('in/a.jsonl', make_sale(store => 'B', time => '10:10', amount => 3), make_sale(store => 'B', time => '11:10', amount => 4));
        is($node->wait_for_events(read => 3)->{events}{late}, 0, 'makes nothing late');
        is($node->get_total('total_sales', store_id => 'B'), '7', 'both sales of store B count');
    };

    subtest "lateness after a restart, late = $late" => sub {
        my $node = create_node(late => $late);
        append_and_run($node, make_sale(amount => 5), make_sale(time => '11:05'));
        is(append_and_run($node, make_sale(time => '10:30', amount => 2)), $late eq 'drop' ? 3 : 0, 'the exit status');
        is($node->get_total('total_sales', window_start => expand_time('10:00')), $late eq 'drop' ? '5' : '7', 'the window');
        is_deeply(list_reject_reasons($node), $late eq 'drop' ? ['late'] : [], 'the rejects');
        is($node->get_status->{events}{late}, 1, 'the late counter includes the sale under both settings');
    };

    subtest "a backlog in reverse, late = $late" => sub {
        my $node = create_node(late => $late, batch_events_max => 20, workers => 2);
        $node->append_events("in/$_.jsonl", map { make_sale(time => 1_709_632_800 - 3600 * $_, file => rand) } 100 * $_ .. 100 * $_ + 99) for 0 .. 3;
        is($node->start->wait_for_events(read => 400)->{events}{late}, 0, 'is not late');
    };

    subtest "a slow, a fast and an offline store, late = $late" => sub {
        my $node = create_node(late => $late)->start;
        $node->append_events('in/a.jsonl', make_sale(time => $now), make_sale(store => 'slow', time => $now - 1200), make_sale(store => 'offline', time => $now - 3 * $day_s));
        wait_for_watermark($node, format_iso_time($now - 60));
        $node->append_events('in/a.jsonl', make_sale(store => 'fast', time => $now + 365 * $day_s), make_sale(store => 'slow', time => $now - 1199),
            map { make_sale(store => 'offline', time => $now - 3600 * $_) } 0 .. 71);
        is_deeply([@{ $node->wait_for_events(read => 77)->{events} }{qw(counted late rejected)}], [76, 0, 1], 'every sale with a valid time counts');
    };
}

subtest 'the last window closes after silence' => sub {
    my $node = create_node(late => 'drop', idle => '300ms', watermark => '0s')->start;
    $node->append_events('in/a.jsonl', make_sale(time => '10:59:59', amount => 5));
    $node->wait_for_events(counted => 1);
    is($node->get_total, '5', 'the sale shows at once');
    wait_for_watermark($node, '2024-03-05T11:00:00');
    $node->append_events('in/a.jsonl', make_sale(time => '10:59:59'));
    is($node->wait_for_events(read => 2)->{rejects}{late}, 1, 'a later sale for the closed window is rejected');
};

subtest 'a backfill does not treat unread stores as idle' => sub {
    my $node = create_node(late => 'drop', idle => '0s', watermark => '0s');
    $node->append_events('old/a.jsonl', make_sale(time => '2024-03-05T10:59:59.999Z'));
    $node->append_events('old/b.jsonl', make_sale(store => 'B'));
    $node->append_events('in/a.jsonl',  make_sale(time => '10:59:59', amount => 5));
    $node->get_output('run', "old/$_.jsonl") for qw(a b);
    is($node->run('run', '--until-end')->{exit}, 0, 'events that were waiting in the source are not late');
    is($node->get_total, '7', 'those events count');
};

subtest "windows follow the store's clock" => sub {
    my @cases = (
        ['Asia/Kolkata', '1h', ['2024-03-05T04:40Z', '2024-03-05T05:20Z'], ['2024-03-05T04:30:00Z 2024-03-05T05:30:00Z 2']],
        ['America/New_York', '1h', ['2024-11-03T05:30Z', '2024-11-03T06:30Z'],
            ['2024-11-03T05:00:00Z 2024-11-03T06:00:00Z 1', '2024-11-03T06:00:00Z 2024-11-03T07:00:00Z 1']],
        ['America/New_York', '1d', ['2024-03-10 12:00', '2024-11-03 23:59'],
            ['2024-03-10T05:00:00Z 2024-03-11T04:00:00Z 1', '2024-11-03T04:00:00Z 2024-11-04T05:00:00Z 1']],
    );
    for my $case (@cases) {
        my ($zone, $size, $times, $expected) = @$case;
        my $node = create_node(timezone => $zone, window => $size);
        append_and_run($node, map { make_sale(time => $_) } @$times);
        is_deeply(list_windows($node), $expected, "$size in $zone");
    }
};

subtest 'velocity' => sub {
    my $node = create_node();
    my %sales = ('03-05T10:30' => 30, '03-04T09:10' => 10, '03-04T10:50' => 20, '03-04T11:00' => 70, '02-04T08:00' => 4, '02-03T08:00' => 999);
    append_and_run($node, make_footfall(store => 'no sales'), map { make_sale(time => "2024-$_", amount => $sales{$_}) } sort keys %sales);
    is_deeply([map { "@$_{qw(store_id as_of sales_today usual_by_now velocity sales_30d days)}" } @{ $node->export_table('velocity') }],
        ['A 2024-03-05T10:30:00Z 30.0000 12.0000 2.5000 104.0000 2'], 'is today against the mean of the days with a sale');
};

subtest 'max_age, from and until' => sub {
    my $node = create_node(max_age => '30m');
    append_and_run($node, make_sale(time => $now - 60), make_sale(time => $now - 3600));
    is_deeply(list_reject_reasons($node), ['too_old'], 'an old event is rejected');
    $node = create_node()->configure('source s' => {from => expand_time('10:00'), until => expand_time('11:00')});
    append_and_run($node, map { make_sale(time => $_) } qw(09:59:59 10:00 10:59:59 11:00));
    is_deeply([@{ $node->get_status->{events} }{qw(counted ignored)}], [2, 2], 'the range is half open');
};

subtest 'retention' => sub {
    my $node = create_node(retention => '31d');
    append_and_run($node, make_sale(time => $now - 40 * $day_s), make_sale(time => $now - 30 * $day_s, amount => 2), make_sale(time => $now, amount => 4));
    is($node->get_total, '6', 'deletes old windows');
    $node->configure(pipeline => {retention => '90d'});
    append_and_run($node, make_sale(time => $now - 40 * $day_s, amount => 8));
    is_deeply([$node->get_total, list_reject_reasons($node)], ['6', ['expired']], 'raising retention does not reopen deleted windows');
};

subtest 'dedupe' => sub {
    my $node = create_node(dedupe => '1h', workers => 2);
    append_and_run($node, make_sale(id => 1), make_sale(id => 1), make_sale(id => 1, amount => 2), make_sale(id => 1, store => 'B'),
        make_sale(id => 1, time => '10:06'), make_sale(), make_sale());
    is_deeply([@{ $node->get_status->{events} }{qw(counted duplicate)}], [6, 1], 'the fingerprint covers the store, id, time and values');
    append_and_run($node, make_sale(id => '1'), make_sale(id => 2, time => '11:00'));
    append_and_run($node, make_sale(id => 1));
    is($node->get_status->{events}{duplicate}, 3, 'duplicates are found across restarts');
    append_and_run($node, make_sale(id => 3, time => '15:00'));
    append_and_run($node, make_sale(id => 4, time => '16:01'));
    append_and_run($node, make_sale(id => 1));
    is($node->get_status->{events}{duplicate}, 4, 'and remembers an event that was read recently, however old its time');
};

subtest 'dedupe forgets an event that is old and was read long ago' => sub {
    my $node = create_node(dedupe => '200ms')->start;
    my $read_count = 0;
    my $send_again = sub {
        $read_count += 2;
        $node->append_events('in/a.jsonl', make_sale(id => 1), make_footfall(time => 1_709_650_000 + $read_count));
        $node->wait_for_events(read => $read_count);
        return $node->get_total;
    };
    is($node->wait_for('the expiry', sub { my $total = $send_again->(); $total > 1 && $total }), 2, 'the event counts again after its fingerprint expires');
};

done_testing;
