# The scenarios that every kind of sink must pass.  Each scenario has its own node and prefix.
#
#   run_sink_scenarios(Test::Sink::File->new);
package Test::Sink::Scenarios;

use v5.36;
use Exporter qw(import);
use File::Path qw(remove_tree);
use File::Temp qw(tempdir);
use List::Util qw(max min);
use Test::Events qw(expand_time make_footfall make_inventory make_sale);
use Test::Kafka;
use Test::More;
use Test::Node;
use Test::Sink qw(get_sink_status wait_for_delivery);

our @EXPORT_OK = qw(create_sink_node deliver_events run_sink_scenarios);

# A node that follows the directory "in".  Its watermarks move with events alone.
sub create_sink_node ($sink, %keys) {
    $sink->create_tables($keys{prefix} // '');
    my $node = Test::Node->new(
        pipeline       => {workers => 1, shards => 2, trigger => '10ms', idle => '3650d'},
        'source tills' => {kind => 'file', path => 'in'},
        'sink out'     => {%{ $sink->make_section }, every => '10ms', %keys},
    );
    mkdir $node->path('in');

    # A thousand commits to a disk could take most of a minute.
    symlink tempdir(DIR => '/dev/shm', CLEANUP => 1), $node->path('tillring-state');
    return $node;
}

# Feeds a running node, and returns the sink's status once it has the events.
sub deliver_events ($node, @events) {
    my $read = $node->get_status->{events}{read};
    $node->append_events('in/a.jsonl', @events);
    $node->wait_for_events(read => $read + @events);
    return wait_for_delivery($node);
}

sub _get_versions ($sink, $table, $prefix) {
    my $latest = $sink->get_latest_rows($table, $prefix);
    return {map { $_ => $latest->{$_}{version} } keys %$latest};
}

# Returns the abbreviated keys of the rows that were sent while $action ran.
sub _list_keys_sent_by ($sink, $table, $prefix, $action) {
    my $before = _get_versions($sink, $table, $prefix);
    $action->();
    my $after = _get_versions($sink, $table, $prefix);
    return [sort map { s/2024-03-05T|:00Z|["\[\]]//gr } grep { $after->{$_} != ($before->{$_} // 0) } keys %$after];
}

sub _test_kills ($sink, $prefix) {
    my $node = create_sink_node($sink, prefix => $prefix);
    $node->start($node->enable_crash_points);
    deliver_events($node, make_sale(amount => 5));
    for my $point (qw(sink-read sink-written sink-acknowledged sink-cursor-saved)) {
        my $crash_point_path = $node->put_file("points/$point");
        deliver_events($node, make_sale(amount => 7), make_sale(store => $point), make_footfall());
        ok(!-e $crash_point_path, "the sink was killed at $point");
        $sink->assert_equals_export($node, 'the rows equal export', prefix => $prefix);
    }
    $node->crash;
    $node->start;
    deliver_events($node, make_sale(amount => 1));
    is($sink->get_latest_rows('sales', $prefix)->{'["2024-03-05T10:00:00Z","A","dairy"]'}{total_sales}, '34.0000',
        'nothing was doubled');
    return;
}

sub _test_outage ($sink, $prefix) {
    my $node = create_sink_node($sink, prefix => $prefix)->configure(pipeline => {batch_events_max => 1})->start;
    deliver_events($node, make_sale());
    $sink->stop;
    $sink->start;
    deliver_events($node, make_sale(store => 'B'));
    $sink->assert_equals_export($node, 'a restart of the server loses nothing', prefix => $prefix);

    $sink->stop;
    my ($batch, $cursor_size) = ($node->get_status->{batch}, -s $node->path('tillring-state/sinks/out'));
    $node->append_events('in/a.jsonl', map { make_sale(store => 'S' . $_ % 7, time => sprintf('%02d:00', $_ % 24)) } 1 .. 1000);
    cmp_ok($node->wait_for_events(counted => 1002)->{batch}, '>=', $batch + 1000, 'counting continues during the outage');
    my $status = $node->wait_for('a problem', sub { my $now = get_sink_status($node); $now->{problem} && $now });
    cmp_ok($status->{lag_seconds}, '>', 0, "status shows the lag, and why: $status->{problem}");
    is(-s $node->path('tillring-state/sinks/out'), $cursor_size, 'the cursor does not grow during the outage');
    $sink->start;
    $status = wait_for_delivery($node);
    is_deeply([@$status{qw(problem lag_seconds)}], [undef, 0], 'the problem clears');
    $sink->assert_equals_export($node, 'the sink catches up', prefix => $prefix);
    return;
}

sub _test_correction ($sink, $prefix) {
    my $node = create_sink_node($sink, prefix => $prefix)->start;
    deliver_events($node, make_sale(), make_sale(category => 'tea'), make_sale(store => 'B'), make_inventory(quantity => -2), make_sale(time => '14:00'));
    $node->wait_for('a late event', sub { deliver_events($node, make_sale(time => '09:00')) && $node->get_status->{events}{late} });
    is_deeply(_list_keys_sent_by($sink, 'sales', $prefix, sub { deliver_events($node, make_sale(amount => '0.25')) }),
        ['10:00,A,dairy'], 'only the corrected row is sent');
    $sink->assert_equals_export($node, 'the correction arrives', prefix => $prefix);

    # Store B's footfall advances the present, which changes store A's velocity row too.
    deliver_events($node, make_footfall(store => 'B', time => '15:30'));
    $node->wait_for('as_of to move', sub { $node->export_table('velocity', '--store', 'A')->[0]{as_of} eq expand_time('15:30') });
    wait_for_delivery($node);
    $sink->assert_equals_export($node, 'velocity follows the present', prefix => $prefix);
    return;
}

sub _test_reload ($sink, $prefix) {
    my $node = create_sink_node($sink, prefix => $prefix)
        ->configure(map { ("dimension $_" => {path => "$_.csv"}) } qw(stores categories));
    my $replace_dimension = sub ($name, @lines) {
        rename $node->put_file('draft', map { "$_\n" } @lines), $node->path("$name.csv");
    };
    my @stores = ('store_id,name,region,valid_from', 'A,Ash,North,', 'B,Birch,South,');
    $replace_dimension->(stores     => @stores);
    $replace_dimension->(categories => 'category,department', 'dairy,Fresh', 'tea,Dry');
    deliver_events($node->start, map { (make_sale(%$_), make_sale(%$_, category => 'tea')) } {}, {time => '11:05'}, {store => 'B'});

    my $reload = sub ($expected_pattern, @file) {
        $replace_dimension->(@file);
        $node->wait_for('the reload', sub { $node->get_output('export', 'sales') =~ $expected_pattern });
        wait_for_delivery($node);
    };
    is_deeply(_list_keys_sent_by($sink, 'sales', $prefix, sub { $reload->(qr/East/, stores => @stores, 'A,Ash,East,' . expand_time('11:00')) }),
        ['11:00,A,dairy', '11:00,A,tea'], 'a new version of a store resends its windows from then on');
    is_deeply(
        _list_keys_sent_by($sink, 'sales', $prefix, sub { $reload->(qr/Drinks/, categories => 'category,department', 'dairy,Fresh', 'tea,Drinks') }),
        ['10:00,A,tea', '10:00,B,tea', '11:00,A,tea'], 'a new department resends its category');
    $sink->assert_equals_export($node, 'the attributes arrive', prefix => $prefix);

    $node->stop;
    $replace_dimension->(stores => $stores[0], 'A,Alder,West,');
    $node->get_output('run', '--until-end');
    $sink->assert_equals_export($node, 'attributes that were changed or removed while the daemon was stopped arrive', prefix => $prefix);
    return;
}

sub _test_added_sink ($sink, $prefix) {
    $sink->create_tables($prefix);
    my $node = create_sink_node($sink)->configure('sink out' => undef);
    my @names = ("it's", 'a"b', 'back\\slash', "tab\there", "line\nbreak", 'café ☕', "');--", 'nul', "nul\0", "nul\0\0", 'nul\u0000',
        '"nul\u0000"');
    $node->append_events('in/a.jsonl', (map { make_sale(store => $_, category => $_, amount => '-0.0001') } @names), "{broken\0",
        map { make_sale(store => 'S' . $_ % 100, category => "c$_", amount => $_) } 1 .. 9000);
    is($node->run('run', '--until-end')->{exit}, 3, 'the state is made with no sink');
    my @tables = qw(sales stores velocity rejects);
    $node->configure('sink out' => {%{ $sink->make_section }, prefix => $prefix, tables => join ', ', @tables});
    $node->get_output('run', '--until-end');
    $sink->assert_equals_export($node, 'a new sink gets every row, over several pages, and names stay text',
        prefix => $prefix, tables => \@tables);
    is_deeply(_list_keys_sent_by($sink, 'stores', $prefix, sub { $node->get_output('run', '--until-end') }), [], 'a second run sends no row');
    return;
}

sub _test_fresh_state ($sink, $prefix) {
    my $kafka = Test::Kafka->start_mock->create_topic('tills');
    my $node = create_sink_node($sink, prefix => $prefix)
        ->configure(pipeline => {batch_events_max => 1}, 'source tills' => {%{ $kafka->make_source_section('tills') }, path => undef});
    $kafka->produce('tills', [map { make_sale(store => 'S' . $_ % 3, amount => $_) } 1 .. 30]);
    $node->get_output('run', '--until-end');
    my $newest = max values %{ _get_versions($sink, 'sales', $prefix) };

    remove_tree($node->path('tillring-state'));
    $kafka->produce('tills', [make_sale(store => 'S1', amount => 1000)]);
    $node->configure(pipeline => {batch_events_max => undef})->get_output('run', '--until-end');
    cmp_ok(min(values %{ _get_versions($sink, 'sales', $prefix) }), '>', $newest, 'versions grow, though in fewer batches');
    $sink->assert_equals_export($node, 'the replay replaces the rows', prefix => $prefix);
    return;
}

sub run_sink_scenarios ($sink) {
    my @scenarios = (
        ['kills around each acknowledgement',           \&_test_kills,       'kills_'],
        ['a restart, and an outage of a thousand batches', \&_test_outage,      'outage_'],
        ['a late correction',                           \&_test_correction,  'late_'],
        ['a dimension reload',                          \&_test_reload,      'reload_'],
        ['a sink added to existing state',              \&_test_added_sink,       'added_'],
        ['a fresh state directory replaying a topic',      \&_test_fresh_state, 'fresh_'],
    );
    subtest($_->[0], $_->[1], $sink, $_->[2]) for @scenarios;
    return;
}

1;
