# Behaviour specific to the PostgreSQL sink: tables, limits, failed rows and the password.
use v5.36;
use Test::More;
use Test::Events qw(make_footfall make_sale);
use Test::Sink qw(get_sink_status wait_for_delivery);
use Test::Sink::Postgres;
use Test::Sink::Scenarios qw(create_sink_node deliver_events);
use Test::Util qw(read_file to_json);

my $server = Test::Sink::Postgres->new;

sub create_node ($prefix, @events) {
    my $node = create_sink_node($server, prefix => $prefix);
    $node->append_events('in/a.jsonl', @events);
    return $node;
}

sub wait_for_recovery ($node) {
    $node->wait_for('the problem to clear', sub { !get_sink_status($node)->{problem} });
    return wait_for_delivery($node);
}

subtest 'text and numbers' => sub {
    my $prefix = q{Shop's "é"\\$$.};
    my $node = create_node($prefix, make_sale(amount => 0, store => 'zero'), make_sale(amount => '-10000.0001', time => '1900-01-01T00:00:00Z'),
        (make_sale(amount => '99999999999999.9999', store => 'large')) x 300);
    $node->get_output('check');
    is($server->run_sql(q{SELECT count(*) FROM pg_tables WHERE schemaname = 'public'}), 0, 'check creates nothing');
    $node->get_output('run', '--until-end');
    $server->assert_equals_export($node, 'the prefix stays text, and every digit arrives', prefix => $prefix);
    is($server->get_latest_rows('velocity', $prefix)->{'["large"]'}{sales_today}, '29999999999999999.9700', 'past 64 bits');
};

subtest 'versions and tables' => sub {
    my $node = create_node('v_', make_sale(amount => 5), make_sale(store => 'B'));
    $node->start->wait_for_events(counted => 2);
    wait_for_delivery($node);
    $server->run_sql(q{UPDATE v_sales SET total_sales = 12, version = version + 1000000000 WHERE store_id = 'A'});
    deliver_events($node, make_sale(), make_sale(store => 'B'));
    like($node->stop->{stderr}, qr/v_sales kept rows with a higher version/, 'the log reports rows with a higher version');
    is($server->run_sql('SELECT total_sales FROM v_sales ORDER BY store_id'), "12\n2.0000", 'an older version does not win');

    $node->start;
    wait_for_delivery($node);
    $server->run_sql('DROP TABLE v_sales');
    deliver_events($node, make_sale(store => 'C'));
    $server->assert_equals_export($node, 'a table that is dropped is made and filled again', prefix => 'v_');
    $node->stop;

    for my $case (
        ['ALTER total_sales TYPE numeric(12,2)', qr/total_sales is numeric\(12,2\), and should be numeric/],
        ['ALTER total_sales TYPE numeric, DROP CONSTRAINT v_sales_pkey', qr/could not upsert into "v_sales".*unique/],
        ['DROP category', qr/it has no column category/])
    {
        $server->run_sql("ALTER TABLE v_sales $case->[0]");
        my $run = $node->run('check');
        is($run->{exit}, 1, "check fails after $case->[0]");
        like($run->{stdout} . $run->{stderr}, $case->[1], 'the error gives the cause');
    }
    like($node->configure('sink out' => {prefix => 'x' x 60})->run('run', '--until-end')->{stderr},
        qr/longer than PostgreSQL's 63 bytes/, 'a name is never cut short');
};

subtest 'refused rows' => sub {
    my $node = create_node('r_', make_sale())->start;
    $node->wait_for_events(counted => 1);
    wait_for_delivery($node);
    $server->run_sql('ALTER TABLE r_sales ADD CONSTRAINT no_returns CHECK (total_sales >= 0)');
    my $status = deliver_events($node, map { make_sale(store => $_, amount => /[CD]/ ? -1 : 1) } qw(B C D E));
    is($server->run_sql('SELECT string_agg(store_id, $$$$ ORDER BY store_id) FROM r_sales'), 'ABE', 'block no other rows');
    is($status->{rows_refused}, 2, 'are counted');
    like($status->{problem}, qr/r_sales refused 2 of its rows.*no_returns/, 'and are a problem');
    ok(!$node->get_status->{healthy}, 'so the daemon is unhealthy');
    like(to_json($status->{refused}[0]), qr/store_id\W+C\W.*no_returns.*"sales"/, 'and listed');
    like($node->read_log, qr/r_sales refused the row .*"D".*no_returns/, 'and logged');
    $node->stop;
    my $run = $node->run('run', '--until-end');
    is($run->{exit}, 1, 'a later bounded run fails');
    like($run->{stderr}, qr/\[sink out\].*incomplete: r_sales refused 2 .*no_returns/,
        'the error reports the failed rows');
    $node->start;
    is(wait_for_delivery($node)->{rows_refused}, 2, 'the failed rows persist across a restart');
    is(deliver_events($node, make_sale(store => 'C', amount => 3))->{rows_refused}, 1, 'a row that becomes valid is delivered');

    is(deliver_events($node, map { make_sale(store => 'F', category => $_, amount => -1) } 1 .. 5)->{rows_refused}, 6, 'further invalid rows are added');
    $server->run_sql('ALTER TABLE r_sales DROP CONSTRAINT no_returns');
    is(wait_for_recovery($node)->{rows_refused}, 0, 'dropping the constraint clears the failed rows');
    $server->assert_equals_export($node, 'the table is then complete', prefix => 'r_');

    $server->run_sql(q{ALTER TABLE r_sales ADD CONSTRAINT no_g CHECK (store_id <> 'G')});
    is(deliver_events($node, map { make_sale(store => 'G', category => $_) } 1 .. 1200)->{rows_refused}, 1200, 'more rows can fail than status lists');
    like(get_sink_status($node)->{problem}, qr/refused 1,200 of its rows.*no_g/, 'status reports all of the failed rows');
    $server->run_sql('ALTER TABLE r_sales DROP CONSTRAINT no_g');
    wait_for_recovery($node);
    $server->assert_equals_export($node, 'the unlisted rows are delivered later', prefix => 'r_');

    $server->run_sql('ALTER TABLE r_sales ADD note int NOT NULL DEFAULT 0; ALTER TABLE r_sales ALTER note DROP DEFAULT');
    like(deliver_events($node, make_sale(store => 'H'))->{problem}, qr/"note".*not-null/, 'a column that refuses every row is named');
    $server->run_sql('ALTER TABLE r_sales DROP note');
    wait_for_recovery($node);
    $server->assert_equals_export($node, 'and the rows arrive once it is dropped', prefix => 'r_');
    ok($node->get_status->{healthy}, 'and the daemon is healthy again');
};

subtest 'limits' => sub {
    my $node = create_node('x_', make_sale())->start;
    $node->wait_for_events(counted => 1);
    wait_for_delivery($node);
    $server->run_sql(<<~'SQL');
        CREATE FUNCTION noise(size numeric) RETURNS text IMMUTABLE LANGUAGE sql
            AS $$ SELECT string_agg(md5(i::text), '') FROM generate_series(1, size / 32) AS i $$;
        CREATE INDEX noisy ON x_sales (noise(total_sales));
        CREATE FUNCTION halt() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE program_limit_exceeded USING MESSAGE = 'not accepting commands to avoid wraparound'; END $$;
        SQL
    my $status = deliver_events($node, map { make_sale(store => $_, amount => $_) } 50, 4000, 20_000);
    is($status->{rows_refused}, 2, 'rows too large for an index are refused');

    $server->run_sql('DROP INDEX noisy; CREATE TRIGGER halt BEFORE INSERT ON x_sales FOR EACH ROW EXECUTE FUNCTION halt()');
    $node->append_events('in/a.jsonl', make_sale(store => 'B'));
    $status = $node->wait_for('the failure', sub { my $now = get_sink_status($node); to_json($now) =~ /wraparound/ && $now });
    like($status->{problem}, qr/wraparound/, 'a limit of the whole server is a problem');
    is($status->{rows_refused}, 2, 'and refuses no row');
    $server->run_sql('DROP TRIGGER halt ON x_sales');
    wait_for_recovery($node);
    $server->assert_equals_export($node, 'all arrive once it is lifted', prefix => 'x_');
};

subtest 'commits are durable' => sub {
    my $node = create_node('d_', make_sale());
    $node->get_output('run', '--until-end');
    $server->run_sql(q{ALTER TABLE d_sales ADD level text DEFAULT current_setting('synchronous_commit')});
    for my $case ([off => 'on'], [local => 'local'], [remote_apply => 'remote_apply']) {
        my ($configured_level, $expected_level) = @$case;
        $node->append_events('in/a.jsonl', make_sale(store => $configured_level));
        $node->get_output('run', '--until-end', {env => {PGOPTIONS => "-csynchronous_commit=$configured_level"}});
        is($server->run_sql("SELECT level FROM d_sales WHERE store_id = '$configured_level'"), $expected_level, "$configured_level gives $expected_level");
    }
};

subtest 'a database that is not UTF-8' => sub {
    $server->run_sql(q{CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0});
    my $node = create_node('l_', map { make_sale(store => $_) } 'A', 'B ☕', 'café', 'D', 'E ☕')
        ->configure('sink out' => {dsn => $server->make_dsn(dbname => 'latin'), tables => 'sales'})->start;
    $node->wait_for_events(counted => 5);
    my $status = wait_for_delivery($node);
    is_deeply([@$status{qw(rows_written rows_refused)}], [3, 2], 'accepts the rows that its encoding can represent');
    like($status->{refused}[0]{reason}, qr/LATIN1/, 'status gives the reason for the other rows');
};

subtest 'a write that hangs' => sub {
    my $node = create_node('h_', make_sale())->start;
    $node->wait_for_events(counted => 1);
    wait_for_delivery($node);
    my $locker = $server->spawn_psql('BEGIN; LOCK h_sales; SELECT pg_sleep(600)');
    my $find_waiting_pid = sub ($event) { $server->run_sql("SELECT pid FROM pg_stat_activity WHERE wait_event = '$event'") };
    my $pid = $node->wait_for('the lock', sub { $find_waiting_pid->('PgSleep') });
    $node->append_events('in/a.jsonl', make_sale());
    $node->wait_for('the sink to hang', sub { $find_waiting_pid->('relation') });
    $node->append_events('in/a.jsonl', make_footfall());
    is($node->wait_for_events(counted => 3)->{events}{counted}, 3, 'does not stop the counting');
    $server->run_sql("SELECT pg_terminate_backend($pid)");
    wait_for_delivery($node);
    $server->assert_equals_export($node, 'the sink catches up afterwards', prefix => 'h_');
};

subtest 'the password' => sub {
    my $address = $server->make_dsn =~ /port=(\d+)/ && "127.0.0.1:$1";
    for my $case (
        [$server->make_dsn(password => 'hush-1'),           qr/password authentication failed/],
        [$server->make_dsn(password => 'a hush'),           qr/dsn is not a connection string/],
        ["postgresql://shop:a\@hush\@$address/postgres", qr/percent-encoded/],
        ["postgresql://shop:hush\xe9/a\@$address/postgres", qr/percent-encoded/],
        ["postgresql://shop:hush/a\@$address/postgres",  qr/percent-encoded/],
        ["postgresql://shop:hush%zz\@$address/postgres", qr/percent-encoded/])
    {
        my $node = create_node('p_', make_sale())->configure('sink out' => {dsn => $case->[0]})->start;
        my $status = $node->wait_for('a problem', sub { my $now = get_sink_status($node); $now->{problem} && $now });
        like($status->{problem}, $case->[1], 'an invalid password is explained');
        unlike(join('', to_json($node->get_status), $node->read_log, read_file("/proc/$status->{pid}/cmdline")),
            qr/hush/, 'and is in no log, status or process list');
    }
};

done_testing;
