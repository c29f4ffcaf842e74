# A step of the host's clock, during a run or between runs, deletes nothing, closes no window and stops no backup.
use v5.36;
use Test::More;
use Test::Events qw(format_iso_time make_footfall make_sale);
use Test::FakeClock;
use Test::Node;

my ($now, $day_s) = (time, 86_400);

sub create_node () {
    my $node = Test::Node->new(
        pipeline   => {retention => '31d', late => 'drop', backup_to => 'backups', backup_every => '1s'},
        'source s' => {kind      => 'file', path => 'in'}
    );
    $node->append_events('in/a.jsonl', make_sale(store => 'B', time => $now), map { make_sale(time => $now - $_ * $day_s) } 0 .. 29);
    return $node;
}

sub feed_and_back_up ($node, @events) {
    $node->feed_events(@events);
    return $node->wait_for_backup;
}

sub assert_recovery ($node) {
    my $backup = feed_and_back_up($node, map { make_sale(store => $_, time => $now) } qw(A B));
    is($node->get_total, 33, 'the history is kept, and later sales count');
    is_deeply([map { $_->{sales_today} + 0 } @{ $node->export_table('velocity') }], [2, 2], 'sales_today includes them');
    cmp_ok($backup->{at}, 'lt', format_iso_time(time + 60), 'the later sales are backed up with the correct timestamp');
    is_deeply($node->run_json('doctor')->{findings}, [], 'doctor finds nothing');
    return;
}

for my $step_days (40, 2, -2) {
    subtest "a step of $step_days days during a run" => sub {
        my $node = create_node();
        my $clock = Test::FakeClock->new($node);
        $node->start($clock->get_spawn_options)->wait_for_events(counted => 31);
        $clock->set_offset_s($step_days * $day_s);
        feed_and_back_up($node, make_footfall(time => $now - 60 * ($now % 3600 > 60)));
        is(substr($node->get_status->{committed_at}, 0, 10), substr(format_iso_time(time + $step_days * $day_s), 0, 10), 'the daemon sees the step');
        $clock->set_offset_s(0);
        assert_recovery($node);
    };
}

subtest 'the present returns once a backward step is corrected' => sub {
    my $node = create_node();
    my $clock = Test::FakeClock->new($node);
    $node->start($clock->get_spawn_options)->wait_for_events(counted => 31);
    my $present = $node->get_status->{as_of};
    $clock->set_offset_s(-2 * $day_s);
    $node->get_output($_) for qw(pause resume);
    cmp_ok($node->get_status->{as_of}, 'lt', $present, 'the present is never ahead of the clock');
    $clock->set_offset_s(0);
    ok($node->wait_for('the present', sub { $node->get_status->{as_of} ge $present }), 'and needs no event to catch up');
};

subtest 'a step of 40 days between runs' => sub {
    my $node = create_node();
    $node->get_output('run', '--until-end');
    my $options = Test::FakeClock->new($node)->set_offset_s(40 * $day_s)->get_spawn_options;
    $node->get_output('run', '--until-end', $options);
    feed_and_back_up($node->start($options), make_footfall(time => $now));
    assert_recovery($node->restart);
};

subtest 'the present advances while there are no events' => sub {
    my $node = Test::Node->new('source s' => {kind => 'file', path => 'in'});
    $node->append_events('in/a.jsonl', make_sale(time => '23:59:30', amount => 5));
    $node->get_output('run', '--until-end');
    is($node->export_table('velocity')->[0]{sales_today}, '5.0000', 'before midnight');
    my $library = Test::FakeClock->new($node)->get_spawn_options->{env}{LD_PRELOAD};
    $node->start({env => {LD_PRELOAD => $library, FAKETIME => '+0 x20'}});
    my $row = $node->wait_for('midnight', sub { my $first = $node->export_table('velocity')->[0]; $first->{days} && $first });
    like("@$row{qw(as_of sales_today)}", qr/^2024-03-06T00:0\S+ 0\.0000$/, 'a minute later it is the next day');
};

done_testing;
