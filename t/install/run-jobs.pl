# Runs the README's jobs in the images that t/long/install has built, and etc/kubernetes.yaml's pods in the shipped one.
use v5.36;
use HTTP::Tiny ();
use IO::Socket::INET ();
use List::Util qw(first sum0);
use Test::Events qw(make_sale);
use Test::Host qw(create_cgroup);
use Test::Kafka;
use Test::More;
use Test::Network qw(enter_private_network get_server_address);
use Test::Process;
use Test::Sink::Kafka;
use Test::Util qw(create_temp_directory from_csv from_json get_source_directory wait_until write_file);
use YAML::XS ();

enter_private_network('pods') or BAIL_OUT('needs root');
my $kafka = Test::Kafka->start_real('--host=' . get_server_address('pods'));
my $token = 'x' x 48;
my ($host_count, $expected_total, @containers) = (0, 0);

sub run_buildah (@arguments) { return Test::Process->spawn(['buildah', @arguments])->get_output }

# The container has a network namespace of its own.  @options are for "buildah run".
sub create_container ($image, @options) {
    push @containers, run_buildah(qw(from --pull-never), "localhost/$image") =~ s/\n//r;
    my $host = Test::Network->add_host(++$host_count);
    return {command => [qw(buildah run --network host), @options, $containers[-1], '--'], wrapper => $host->get_wrapper, address => $host->get_address('pods')};
}

sub spawn_in ($container, @command) { return Test::Process->spawn([@{ $container->{command} }, @command], wrapper => $container->{wrapper}) }
sub run_in ($container, @command) { return spawn_in($container, @command)->get_output }

sub produce_sales () {
    my @amounts = map { 1 + int rand 99 } 1 .. 20_000;
    $kafka->produce('sales', [map { make_sale(store => 'S' . int rand 200, category => 'c' . int rand 20, amount => $_) } @amounts], spread => 4);
    $expected_total += sum0 @amounts;
    return;
}

sub fetch_page ($container, $path) {
    my $client = HTTP::Tiny->new(proxy => undef, http_proxy => undef);
    my $response = $client->get("http://$container->{address}:8480$path", {headers => {Authorization => "Bearer $token"}});
    return $response->{success} && $response->{content};
}

sub wait_for_dashboard ($container, $daemon) {
    my $has_total = sub {
        die $daemon->stderr if !$daemon->is_running;
        return (from_json(fetch_page($container, '/api/chain') || '{}')->{sales_today} // 0) == $expected_total;
    };
    return wait_until('the total on the dashboard', $has_total);
}

sub get_status ($container, $state_directory) { return from_json(spawn_in($container, qw(tillring status --json --state), $state_directory)->finish->{stdout}) }

# buildah's chroot has no PID namespace, so the daemon's pid is valid outside.
sub stop_daemon ($container, $daemon, $state_directory) {
    kill 'TERM', get_status($container, $state_directory)->{pid};
    return $daemon->finish->{exit};
}

$kafka->create_topic('sales', 4);
produce_sales();

like(run_in(create_container('tillring-checkout'), qw(tillring/contrib/demo --duration 3s)), qr/simulated chain/, 'contrib/demo runs in a clone');

for my $image (qw(tillring-package tillring-source)) {
    subtest $image => sub {
        my $directory = create_temp_directory();
        chmod 0777, $directory;
        my $container = create_container($image, '--volume', "$directory:/job", qw(--workingdir /job));
        write_file("$directory/sales.csv", "shop,sold_at,category,quantity,amount\n",
            "S1,2024-03-05T10:14:22Z,dairy,2,7.98\nS1,2024-03-05T10:20:00Z,dairy,1,2.02\nS2,2024-03-05T11:00:00Z,bread,1,3.50\n");
        run_in($container, 'tillring', $_, qw(sales.csv --field store=shop --field time=sold_at)) for qw(check run);
        is_deeply([map { "@$_{qw(store_id total_sales)}" } @{ from_csv(run_in($container, qw(tillring export sales))) }],
            ['S1 10.0000', 'S2 3.5000'], 'counts a CSV file');

        write_file("$directory/tillring.ini", <<"END");
[source tills]
kind = kafka
brokers = @{[ $kafka->brokers ]}
topics = sales
[sink files]
kind = file
path = totals
[web]
listen = 0.0.0.0:8480
token = $token
END
        my $daemon = spawn_in($container, qw(tillring run -c tillring.ini --state from-kafka));
        ok(wait_for_dashboard($container, $daemon), 'follows Kafka');
        like(fetch_page($container, '/'), qr/<html/, 'serves the dashboard');
        is(stop_daemon($container, $daemon, 'from-kafka'), 0, 'stops');
        ok(scalar(() = glob "$directory/totals/sales-*.jsonl"), 'has written its sink');
    };
}

my %objects = map { $_->{kind} => $_ } YAML::XS::LoadFile(get_source_directory() . '/etc/kubernetes.yaml');
my $pod_spec = $objects{StatefulSet}{spec}{template}{spec};
my $container_spec = $pod_spec->{containers}[0];
my $settings = $objects{ConfigMap}{data}{'tillring.ini'} =~ s/kafka:9092/$kafka->brokers/ger;
my ($state_directory) = $settings =~ /^state = (.*)/m;

# Like the kubelet, gives each volume to root and the pod's fsGroup.
sub start_pod ($name) {
    my %volumes = map { $_->{name} => create_temp_directory() } @{ $container_spec->{volumeMounts} };
    my ($user, $group) = @{ $pod_spec->{securityContext} }{qw(runAsUser fsGroup)};
    chown 0, $group, values %volumes;
    chmod 02775, values %volumes;
    write_file("$volumes{settings}/tillring.ini", $settings);
    my $pod = create_container('tillring', '--user', "$user:$group", qw(--cap-drop all), '--env', "POD_NAME=$name", '--env', "WEB_TOKEN=$token",
        map { ('--volume', "$volumes{ $_->{name} }:$_->{mountPath}" . ($_->{readOnly} ? ':ro' : '')) } @{ $container_spec->{volumeMounts} });
    my $memory_limit = $container_spec->{resources}{limits}{memory} =~ s/i\z//r;
    my $cgroup_wrapper = create_cgroup(memory => ['memory.limit_in_bytes', $memory_limit], ['memory.max', $memory_limit]) or BAIL_OUT('needs a memory cgroup');
    unshift @{ $pod->{wrapper} }, @$cgroup_wrapper;
    $pod->{daemon} = spawn_in($pod, @{ $container_spec->{command} });
    return $pod;
}

sub wait_for_sink () {
    my $has_total = sub {
        my $rows = eval { Test::Sink::Kafka->new($kafka)->get_latest_rows('sales', 'totals.') } // {};
        return $expected_total == sum0 map { $_->{total_sales} } values %$rows;
    };
    return wait_until('the total in the sink', $has_total);
}

subtest 'the pods of the Kubernetes manifest' => sub {
    my @pods = map { start_pod("tillring-$_") } 0 .. $objects{StatefulSet}{spec}{replicas} - 1;
    for my $pod (@pods) {
        ok(wait_for_dashboard($pod, $pod->{daemon}), 'a pod follows Kafka');
        ok(IO::Socket::INET->new("$pod->{address}:$container_spec->{ports}[0]{containerPort}"), 'passes the startup and readiness probes');
        is(spawn_in($pod, @{ $container_spec->{livenessProbe}{exec}{command} })->finish->{exit}, 0, 'and the liveness probe');
    }
    ok(wait_for_sink(), 'the leader delivers');
    my $leader = first { get_status($_, $state_directory)->{cluster}{role} eq 'leader' } @pods;
    my $standby = first { $_ != $leader } @pods;
    is(stop_daemon($leader, $leader->{daemon}, $state_directory), 0, 'and stops');
    produce_sales();
    ok(wait_for_sink(), 'the standby takes over');

    $kafka->stop;
    wait_until('a problem', sub { @{ get_status($standby, $state_directory)->{problems} } });
    is(spawn_in($standby, @{ $container_spec->{livenessProbe}{exec}{command} })->finish->{exit}, 0, 'an outage of Kafka does not fail the liveness probe');
    my $search = spawn_in($standby, qw(find / -xdev -user), $pod_spec->{securityContext}{runAsUser},
        qw(-not -path /var/lib/tillring/* -print -o -path /usr/bin/tillring -print))->finish;
    is($search->{stdout}, "/usr/bin/tillring\n", 'a search that finds the program finds nothing that the pod wrote to its root filesystem');
};

run_buildah('rm', @containers);
done_testing;
