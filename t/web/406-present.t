# Every store is measured at the chain's present, and a clock is flagged only on evidence from live events.
use v5.36;
use Test::More;
use Test::Events qw(expand_time format_iso_time make_sale);
use Test::FakeClock;
use Test::Node;
use Test::Web;

my $day_s = 86_400;

sub list_ids ($stores) { return join ' ', map { $_->{store_id} } @$stores }

subtest 'stores that stopped selling' => sub {
    my $node = Test::Node->new;
    my $web = Test::Web->start($node);
    my $make_sales = sub ($store, $date, @hours) {
        return map { make_sale(store => $store, time => sprintf('2024-03-%sT%02d:55:00Z', $date, $_), amount => 10) } @hours;
    };
    my $status = $node->feed_events(
        (map { $make_sales->($_, '04', 8 .. 10, 20) } qw(A B C D)),
        $make_sales->('B', '05', 8),
        (map { $make_sales->($_, '05', 8 .. 10) } qw(C D)),
        make_sale(store => 'D', time => '11:47', amount => 3)
    );
    my $as_of = expand_time('11:47');
    is_deeply([map { "@$_{qw(store_id as_of sales_today velocity)}" } @{ $node->export_table('velocity') }],
        ["A $as_of 0.0000 0.0000", "B $as_of 10.0000 0.3333", "C $as_of 30.0000 1.0000", "D $as_of 33.0000 1.1000"],
        'are behind in the velocity table');
    my $chain = $web->get_json('/api/chain');
    is_deeply([map { list_ids($chain->{$_}) } qw(coldest hottest)], ['A B', 'D'], 'are listed first among the coldest');
    is_deeply([@$chain{qw(as_of sales_today sales_now usual_by_now stores_today)}], [$as_of, qw(73.0000 3.0000 120.0000 3)],
        'the chain counts their usual sales, and only the present hour as now');
    is($status->{as_of}, '2024-03-05T11:47:00Z', 'status has the same present');
};

subtest 'sales that are stamped ahead of the clock' => sub {
    my $node = Test::Node->new;
    my $web = Test::Web->start($node);
    my $clock = Test::FakeClock->new($node);
    my $midnight = 1_709_683_200;    # the end of 2024-03-05
    $clock->set_offset_s($midnight - 99 * 60 - time);
    $node->restart($clock->get_spawn_options);
    $node->wait_for('the web server', sub { $web->get('/healthz')->{status} == 200 });
    my $get_figures = sub {
        my ($chain, $store) = map { $web->get_json("/api/$_") } 'chain', 'store?id=A';
        return [map { $_ + 0 } @$chain{qw(sales_today sales_now)}, $chain->{categories}[0]{sales_today}, @$store{qw(sales_today sales_now)},
            $node->export_table('velocity')->[0]{sales_today}];
    };
    $node->feed_events(make_sale(time => '09:00', amount => 100), make_sale(time => '22:20', amount => 10));
    is_deeply($get_figures->(), [110, 10, 110, 110, 10, 110], 'at 22:21');
    $node->feed_events(make_sale(time => '23:11', amount => 2));
    is_deeply($get_figures->(), [112, 10, 112, 112, 10, 112], 'one for 23:11 counts today, but not in this hour');
    $clock->set_offset_s($midnight - 39 * 60 - time);
    $node->feed_events(make_sale(time => '23:20', amount => 1));
    is_deeply($get_figures->(), [113, 3, 113, 113, 3, 113], 'until its hour has come');
    $node->feed_events(make_sale(time => $midnight + 11 * 60, amount => 7));
    is_deeply($get_figures->(), [113, 3, 113, 113, 3, 113], 'at 23:21, one for 00:11 leaves today unchanged');
};

subtest 'no clock is flagged' => sub {
    my $node = Test::Node->new;
    my $web = Test::Web->start($node);
    my $assert_no_flag = sub ($name, @events) {
        $node->feed_events(@events);
        return is_deeply([list_ids($web->get_json('/api/chain')->{flagged}), $node->run_json('doctor')->{findings}], ['', []], $name);
    };
    $assert_no_flag->('by a first load', make_sale(store => 'closed', time => time - 3 * 3600), map { make_sale(store => $_, time => time) } qw(A B C D));
    $assert_no_flag->('by a backdated return', make_sale(amount => -1, time => time - 3 * $day_s));
    $assert_no_flag->('by a rejected future event', make_sale(store => 'B', time => format_iso_time(time + 365 * $day_s)));
};

done_testing;
