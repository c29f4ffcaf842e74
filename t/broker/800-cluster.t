# Replicas and slices on a real broker.
use v5.36;
use List::Util qw(all first);
use Test::Cluster;
use Test::Events qw(expand_time make_sale);
use Test::Kafka;
use Test::More;
use Test::Node;
use Test::Sink::File;
use Test::Util qw(create_temp_directory from_json get_source_directory read_file reserve_port seed_random);

note 'seed ', seed_random();
my $kafka = Test::Kafka->start_real;

my @recount = ('recount', '--from', expand_time('10:00'), '--to', expand_time('11:00'));

sub list_conditions ($node) { return join ' ', map { $_->{condition} } @{ from_json($node->run('doctor', '--json')->{stdout})->{findings} } }

subtest 'two replicas' => sub {
    my $files = Test::Sink::File->new;
    my $backups = create_temp_directory();
    my $cluster = Test::Cluster->new($kafka, 'pair', 'sink files' => {%{ $files->make_section }, every => '50ms'},
        pipeline => {backup_to => $backups, backup_every => '1s'});
    my $standby = $cluster->create_node(advertise => 'http://127.0.0.1:1');
    my $leader = $cluster->wait_for_leader($cluster->create_node->start);
    $standby->start;
    $cluster->produce_sales(20)->wait_for_totals($files);
    $leader->wait_for('two nodes', sub { @{ $leader->get_status->{cluster}{nodes} } == 2 });
    is_deeply([map { [@$_{qw(role slice advertise)}] } @{ $leader->get_status->{cluster}{nodes} }],
        [['leader', '1/1', undef], ['standby', '1/1', 'http://127.0.0.1:1']], 'a node that joins becomes a standby');

    $standby->wait_for_events(counted => 20);
    $standby->wait_for("the leader's cursor", sub { !$standby->get_status->{sinks}[0]{lag_batches} });
    $leader->wait_for_backup;
    my $status = $standby->get_status;
    is_deeply([$status->{sinks}[0]{pid}, $status->{backup}{last}, $status->{problems}], [undef, undef, []],
        'the standby writes no sink and no backup, and is healthy');
    like($standby->run(resync => 'files')->{stderr}, qr/only the cluster's leader/, 'it refuses resync');

    $cluster->produce_events(make_sale(store => 'S0', category => 'c0', type => 'till'));
    $_->wait_for_events(rejected => 1) for $leader, $standby;
    $standby->configure('source tills' => {'type.sale' => 'till'})->get_output('reload');
    ok($leader->wait_for('the finding', sub { list_conditions($leader) =~ /differing_nodes/ }), 'doctor reports different mappings');
    $leader->configure('source tills' => {'type.sale' => 'till'})->get_output('reload');
    is($standby->run_json(qw(rejects retry))->{recovered}, 1, 'a command works on the standby');
    $cluster->{totals}{'S0 c0'}++;
    ok($cluster->wait_for_totals($files), 'and reaches the leader');

    $_->configure('source tills' => {'expr.amount' => 'amount * 2'})->get_output('reload') for $leader, $standby;
    $standby->get_output(@recount);
    $_ *= 2 for values %{ $cluster->{totals} };
    ok($cluster->wait_for_totals($files), 'so does a recount');
    $_->configure('source tills' => {'expr.amount' => undef})->get_output('reload') for $leader, $standby;

    my $term = $leader->get_status->{cluster}{term};
    is($leader->stop->{exit}, 0, 'the leader stops');
    $cluster->wait_for_leader($standby);
    cmp_ok($standby->get_status->{cluster}{term}, '>', $term, 'the standby takes over in a later term');
    ok($cluster->produce_sales(20)->wait_for_totals($files), 'and delivers');

    my $joiner = $cluster->create_node('kafka.client.id' => 'joiner')->configure('source tills' => {'type.sale' => 'till'})->start;
    like($joiner->read_log, qr/restored batch/, 'a new node starts from the latest backup');
    $joiner->wait_for_events(counted => 41);
    like($joiner->configure(cluster => {name => 'other'})->run('reload')->{stderr}, qr/\[cluster\] cannot change/, 'reload keeps [cluster]');
};

subtest 'two slices' => sub {
    my $files = Test::Sink::File->new;
    my $backups = create_temp_directory();
    my $cluster = Test::Cluster->new($kafka, 'halves', 'sink files' => {%{ $files->make_section }, every => '50ms'});
    my @nodes = map { $cluster->create_node(slice => "$_/2") } 1 .. 2;
    $cluster->produce_sales(40);
    $_->get_output('run', '--until-end') for @nodes;
    is_deeply([map { $_->get_status->{events}{counted} } @nodes], [20, 20], 'each reads half of the partitions');
    ok((all { $_->{slice} == 2 } @{ $nodes[1]->export_table('sales') }), 'its rows have its number');
    ok($cluster->wait_for_totals($files), 'the sum over the slice column is exact without keys');

    my $total = $nodes[1]->get_total;
    $nodes[1]->get_output(@recount);
    is($nodes[1]->get_total, $total, 'a recount reads only its own partitions');

    $kafka->produce('halves-tills', [make_sale(type => 'till')], partition => 1);
    $nodes[1]->run('run', '--until-end');
    $nodes[1]->configure('source tills' => {'type.sale' => 'till'});
    is($nodes[1]->run_json(qw(rejects retry))->{recovered}, 1, 'a stopped slice retries its rejects');

    my $address = '127.0.0.1:' . reserve_port();
    $nodes[0]->configure(web => {listen => $address});
    $_->start for @nodes;
    is($nodes[0]->get_status->{cluster}{nodes}[0]{advertise}, "http://$address", 'a node advertises its [web] address by default');
    like($cluster->create_node(advertise => 'tillring-1a')->run('run')->{stderr}, qr/"advertise" .* must be a URL/, 'and only a URL in its place');
    ok($nodes[0]->wait_for('the finding', sub { list_conditions($nodes[0]) =~ /store_in_two_slices/ }), 'doctor reports a store in both');
    $nodes[0]->wait_for('both slices', sub { !@{ $nodes[0]->get_status->{cluster}{missing_slices} } });
    my @paths = map { $_->run_json(backup => $backups)->{path} } @nodes;
    $nodes[1]->stop;
    is_deeply($nodes[0]->wait_for('the loss', sub { first { @$_ } $nodes[0]->get_status->{cluster}{missing_slices} }), ['2/2'], 'status names a missing slice');

    my $run = $nodes[1]->configure(cluster => {slice => '1/2'})->run('run');
    is($run->{exit}, 2, 'a state keeps its slice');
    like($run->{stderr}, qr{was made with slice = 2/2}, 'and the error names it');
    my $new_node = $cluster->create_node(slice => '1/2');
    like($new_node->run(restore => $paths[1])->{stderr}, qr{is a backup of slice 2/2, but \[cluster\] slice is 1/2}, "restore refuses another slice's backup");
    is($new_node->run_json(restore => $backups)->{path}, $paths[0], 'and finds its own among them');
};

subtest 'the settings of the Kubernetes manifest' => sub {
    my ($settings) = read_file(get_source_directory() . '/etc/kubernetes.yaml') =~ /tillring\.ini: \|\n(.*?)^---/ms;
    my %local_values = ('kafka:9092' => $kafka->brokers, '0.0.0.0:8480' => '127.0.0.1:' . reserve_port(), '/var/lib/tillring/state' => 'tillring-state');
    $settings =~ s/\Q$_\E/$local_values{$_}/g for keys %local_values;
    my $node = Test::Node->new;
    $node->put_file('tillring.ini', $settings =~ s/^ +//gmr);
    $kafka->create_topic('sales')->produce('sales', [make_sale()]);
    $node->get_output('run', '--until-end', {env => {POD_NAME => 'tillring-0', WEB_TOKEN => 'x' x 48}});
    is(scalar @{ $kafka->consume('totals.sales') }, 1, 'deliver a sale');
};

subtest 'a pipe' => sub {
    my $run = Test::Cluster->new($kafka, 'piped')->create_node->run('run', '-', {stdin => make_sale() . "\n"});
    is($run->{exit}, 2, 'is refused');
    like($run->{stderr}, qr/other replicas would not see/, 'with the reason');
};

done_testing;
