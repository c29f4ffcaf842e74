# How the BigQuery sink creates and validates its tables, and how it reports invalid settings.
use v5.36;
use IO::Select ();
use IO::Socket::INET ();
use List::Util qw(first);
use Test::Events qw(make_sale);
use Test::Host qw(try_command);
use Test::More;
use Test::Process;
use Test::Sink qw(wait_for_delivery);
use Test::Sink::BigQuery;
use Test::Sink::Scenarios qw(create_sink_node deliver_events);
use Test::Util qw(create_temp_directory get_program_path read_file reserve_port wait_until write_file);

my $bigquery = Test::Sink::BigQuery->new;

sub create_node (%keys) {
    my $node = create_sink_node($bigquery, tables => 'sales', %keys);
    $node->append_events('in/a.jsonl', make_sale());
    return $node;
}

sub get_table ($name) { return $bigquery->get_catalog->{tables}{"tills.$name"} }

sub assert_failure ($node, $pattern, $test_name, @command) {
    my $run = $node->run(@command ? @command : 'check');
    ok($run->{exit}, "$test_name: fails, and not by a signal");
    like($run->{stdout} . $run->{stderr}, $pattern, 'the error gives the cause');
    unlike($run->{stdout} . $run->{stderr}, qr/SECRET|PRIVATE/, 'with no secret');
}

subtest 'new tables' => sub {
    my $node = create_node(tables => 'sales, velocity');
    $node->get_output('check');
    is_deeply($bigquery->get_catalog->{tables}, {}, 'check makes none');
    $node->get_output('run', '--until-end');
    my ($sales, @key) = (get_table('sales'), qw(window_start store_id category));
    is_deeply($sales->{tableConstraints}{primaryKey}{columns}, \@key, 'the key');
    is_deeply($sales->{clustering}{fields}, \@key, 'clustering');
    is_deeply($sales->{timePartitioning}, {type => 'DAY', field => 'window_start'}, 'partitioning');
    ok(!exists $sales->{maxStaleness}, 'readers see fresh rows');
    ok(!exists get_table('velocity')->{timePartitioning}, 'velocity has no time in its key, and no partitions');
    $node->get_output('check');

    $node->configure('sink out' => {max_staleness => '90m'})->get_output('run', '--until-end');
    is(get_table('sales')->{maxStaleness}, '0-0 0 1:30:0', 'max_staleness reaches a table that exists');
    create_node(prefix => 'stale_', max_staleness => '15m')->get_output('run', '--until-end');
    is(get_table('stale_sales')->{maxStaleness}, '0-0 0 0:15:0', 'and a new one');

    my $daily = create_node(prefix => 'daily_', max_staleness => '1d');
    $daily->get_output('run', '--until-end') for 1 .. 2;
    is(scalar(grep { /daily_sales/ } @{ $bigquery->get_history('query') }), 1, 'an interval that is in effect is not set again');

    $bigquery->inject_faults(query => {status => 403, reason => 'accessDenied'});
    like(create_node(prefix => 'denied_', max_staleness => '15m')->run('run', '--until-end')->{stderr},
        qr/not in effect.*ALTER TABLE `shop\.tills\.denied_sales`.*900 SECOND/, 'without the permission, the statement is logged');
    is(@{ $bigquery->read_rows('denied_sales') }, 1, 'and rows are still delivered');
};

subtest 'a missing dataset' => sub {
    assert_failure(create_node(dataset => 'fresh'), qr/no dataset "fresh".*"location"/, 'with no location');
    my $node = create_node(dataset => 'fresh', location => 'EU');
    $node->get_output('check');
    ok(!$bigquery->get_catalog->{datasets}{fresh}, 'check makes none');
    $node->get_output('run', '--until-end');
    is($bigquery->get_catalog->{datasets}{fresh}{location}, 'EU', 'run creates the dataset in the configured location');
};

subtest 'existing tables' => sub {
    my $count = 0;
    my $create_with_table = sub ($change) {
        my ($table, $prefix) = (get_table('sales'), 'own' . ++$count . '_');
        $table->{tableReference}{tableId} = "${prefix}sales";
        $change->($table, {map { $_->{name} => $_ } @{ $table->{schema}{fields} }});
        $bigquery->create_table($table);
        return create_node(prefix => $prefix);
    };
    my $make_column_adder = sub ($mode) {
        sub ($table, $) { unshift @{ $table->{schema}{fields} }, {name => 'note', type => 'STRING', mode => $mode} }
    };
    my $require_partition_filter = sub ($table, $) { @$table{qw(requirePartitionFilter maxStaleness)} = (\1, '0-0 0 0:0:0') };
    my @cases = (
        [qr/primary key must be \(window_start, store_id, category\)/,
            sub ($table, $) { delete $table->{tableConstraints} }],
        [qr/primary key/, sub ($table, $) { $table->{tableConstraints}{primaryKey}{columns}[2] = 'region' }],
        [qr/"units" is FLOAT, not NUMERIC/, sub ($, $fields) { $fields->{units}{type} = 'FLOAT' }],
        [qr/"units" would round/, sub ($, $fields) { @{ $fields->{units} }{qw(precision scale)} = ('12', '2') }],
        [qr/"region" is an array/, sub ($, $fields) { $fields->{region}{mode} = 'REPEATED' }],
        [qr/no INTEGER column "version"/, sub ($table, $) { pop @{ $table->{schema}{fields} } }],
        [qr/requires a column "note"/, $make_column_adder->('REQUIRED')],
        [qr/requires a partition filter/, $require_partition_filter],
    );
    assert_failure($create_with_table->($_->[1]), $_->[0], "$_->[0]") for @cases;
    assert_failure($create_with_table->($cases[0][1]), $cases[0][0], 'a run', 'run', '--until-end');
    is($create_with_table->($require_partition_filter)->configure('sink out' => {max_staleness => '15m'})->run('check')->{exit}, 0,
        'a partition filter goes with max_staleness');
    my $check = $create_with_table->(sub ($table, $) { delete $table->{clustering} })->run('check');
    like("exit $check->{exit}: $check->{stderr}", qr/\Aexit 0: .*is not clustered/s, 'no clustering is warned of');

    $create_with_table->(sub ($table, $fields) { $fields->{units}{name} = 'Units'; $make_column_adder->('NULLABLE')->($table, $fields) })
        ->get_output('run', '--until-end');
    is($bigquery->read_rows("own${count}_sales")->[0]{units}, '1.0000', 'case, order and spare columns do not matter');
};

subtest 'a table that is dropped gets every row again' => sub {
    my $node = create_node(prefix => 'dropped_')->start;
    $node->wait_for_events(counted => 1);
    wait_for_delivery($node);
    $bigquery->drop_table('dropped_sales');
    deliver_events($node, make_sale(store => 'B'));
    $bigquery->assert_equals_export($node, 'old and new', prefix => 'dropped_', tables => ['sales']);

    $bigquery->stop;
    $bigquery->create_table($bigquery->drop_table('dropped_sales'));
    $bigquery->start;
    deliver_events($node, make_sale(store => 'C'));
    $bigquery->assert_equals_export($node, 'also if it is replaced between two calls', prefix => 'dropped_', tables => ['sales']);
};

subtest 'versions from a host whose clock was ahead' => sub {
    my ($table, $future_version) = (get_table('sales'), (time + 86_400) * 1_000_000);
    $table->{tableReference}{tableId} = 'ahead_sales';
    $table->{labels} = {tillring_version_limit => "$future_version"};
    $bigquery->create_table($table);
    for my $state_number (1, 2) {
        create_node(prefix => 'ahead_')->get_output('run', '--until-end');
        my $version = $bigquery->read_rows('ahead_sales')->[0]{version};
        cmp_ok($version, '>', $future_version, "new state $state_number continues above them");
        $future_version = $version;
    }
};

subtest 'names stay text' => sub {
    my $node = create_node(prefix => 'café 店-');
    $node->get_output('run', '--until-end');
    $bigquery->assert_equals_export($node, 'any letters, and spaces', prefix => 'café 店-', tables => ['sales']);
    assert_failure(create_node(prefix => $_), qr/cannot name a BigQuery table/, "prefix $_") for '../x/', 'a?b', 'a"b', 'a\\b', 'a$';
    assert_failure(create_node(dataset => 'shop.tills'), qr/cannot name a BigQuery dataset/, 'dataset');
    assert_failure(create_node(project => 'a/b'), qr/cannot name a BigQuery project/, 'project');
};

subtest 'where credentials come from' => sub {
    my $get_auth_flow = sub ($node, %env) {
        $node->get_output('run', '--until-end', {env => \%env});
        return $bigquery->get_history('token')->[-1];
    };
    my $grant_count = @{ $bigquery->get_history('token') };
    assert_failure(create_node(credentials => undef), qr/no Google credentials/, 'nowhere');
    is(@{ $bigquery->get_history('token') }, $grant_count, 'the metadata server is not asked');
    is($get_auth_flow->(create_node(credentials => 'metadata')), 'metadata', 'unless it is named');
    $bigquery->inject_faults(token => {scope => 'https://www.googleapis.com/auth/devstorage.read_only'});
    assert_failure(create_node(credentials => 'metadata'), qr/HTTP 403.*access scopes/, "a VM's default scopes");

    write_file("$ENV{CLOUDSDK_CONFIG}/application_default_credentials.json",
        read_file($bigquery->write_credentials('authorized_user')));
    is($get_auth_flow->(create_node(credentials => undef)), 'authorized_user', "gcloud's file");
    is($bigquery->get_history('call')->[-1]{'x-goog-user-project'}, 'payer', 'with its quota project');
    is($get_auth_flow->(create_node(credentials => undef), GOOGLE_APPLICATION_CREDENTIALS => $bigquery->write_credentials),
        'service_account', 'the environment variable takes precedence');
};

subtest 'endpoints' => sub {
    my %tls = $bigquery->tls_endpoints;
    my $node = create_node(prefix => 'tls_', %tls);
    $node->get_output('run', '--until-end', {env => {SSL_CERT_FILE => $bigquery->certificate}});
    $bigquery->assert_equals_export($node, 'rows go over TLS', prefix => 'tls_', tables => ['sales']);
    assert_failure(create_node(rest_endpoint => $tls{rest_endpoint}), qr/certificate/, 'REST with an unknown certificate');
    assert_failure(create_node(grpc_endpoint => $tls{grpc_endpoint}), qr/could not connect/, 'gRPC with an unknown certificate');
    assert_failure(create_node(grpc_endpoint => '127.0.0.1:' . reserve_port()), qr/grpc_endpoint: expected a URL/, 'no scheme');
};

subtest "SSL_CERT_FILE replaces the system's certificates" => sub {
    my ($system, %tls) = (create_temp_directory(), $bigquery->tls_endpoints);
    write_file("$system/ca-certificates.crt", read_file($bigquery->certificate));
    my @trust_prefix = (qw(unshare --mount sh -c), 'openssl rehash "$0" && mount --bind "$0" /etc/ssl/certs && exec "$@"', $system);
    plan skip_all => 'needs permission to mount' if !try_command(@trust_prefix, 'true');

    my @check = (@trust_prefix, get_program_path(), 'check', '-c', create_node(rest_endpoint => $tls{rest_endpoint})->path('tillring.ini'));
    ok(try_command(@check), 'a server that the system trusts');
    my $other = create_temp_directory() . '/other.crt';
    Test::Process->spawn([qw(openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=other -keyout), "$other.key", '-out', $other])->get_output;
    my $run = Test::Process->spawn(\@check, env => {SSL_CERT_FILE => $other})->finish;
    like("exit $run->{exit}: $run->{stdout}$run->{stderr}", qr/\Aexit 1: .*certificate/s, 'is refused if the file lacks it');
};

subtest 'gRPC takes the proxy that REST would' => sub {
    my $get_connection_target = sub (%env) {
        my %listeners = map { $_ => IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) } qw(proxy server);

        # Loopback, but in a spelling that is not exempt from proxies.
        my $node = create_node(grpc_endpoint => 'https://[::ffff:127.0.0.1]:' . $listeners{server}->sockport);
        my $check = $node->spawn('check', {env => {HTTPS_PROXY => 'http://127.0.0.1:' . $listeners{proxy}->sockport, %env}});
        return wait_until('a connection', sub { first { IO::Select->new($listeners{$_})->can_read(0) } keys %listeners });
    };
    is($get_connection_target->(), 'proxy', 'HTTPS_PROXY');
    is($get_connection_target->(NO_PROXY => $_), 'server', "NO_PROXY=$_") for '::ffff:127.0.0.1', '*';
};

done_testing;
