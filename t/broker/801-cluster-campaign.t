# Several clusters of two replicas, each node in its own network namespace, suffer every fault of
# Test::ClusterCampaign.  A takeover is mostly waiting, so the clusters run at once, on one Kafka and one PostgreSQL.
#
# With a fault count as its argument, as from t/long/cluster, Kafka has three brokers.  The test then runs rounds until
# it has injected that many faults, restarts brokers throughout one round in three, and checks the takeover times.
use v5.36;
use List::Util qw(min shuffle);
use POSIX qw(WNOHANG _exit ceil);
use Test::ClusterCampaign;
use Test::Kafka;
use Test::More;
use Test::Network qw(enter_private_network get_server_address);
use Test::Sink::Postgres;
use Test::Util qw(create_temp_directory from_json read_file seed_random to_json write_file);
use Time::HiRes qw(sleep);

if (!enter_private_network(qw(kafka database))) {
    BAIL_OUT('the long form needs permission to create namespaces') if @ARGV;
    plan skip_all => 'needs permission to mount';
}
note 'seed ', seed_random();

my $fault_count = shift;
my @faults = Test::ClusterCampaign::list_faults();
my @replicated = qw(--cluster default.replication.factor=3 min.insync.replicas=2);
my $kafka = Test::Kafka->start_real('--host=' . get_server_address('kafka'), $fault_count ? @replicated : ());
my $database = Test::Sink::Postgres->new(get_server_address('database'));
my $directory = create_temp_directory();
my ($host_count, $restart_count, @results) = (0, 0);

sub run_campaign ($name, $schedule, %options) {
    my ($campaign, @fault_results);
    my $run_faults = sub {
        $campaign = Test::ClusterCampaign->start(name => $name, kafka => $kafka->open_client, database => $database, %options);
        push @fault_results, {fault => $_, delay_s => $campaign->inject_fault($_)} for @$schedule;
        $campaign->check_history;
        return 1;
    };
    my $error = eval { $run_faults->() } ? undef : join "\n", 'after ' . @fault_results . " faults: $@", $campaign ? $campaign->describe_nodes : ();
    return {results => \@fault_results, error => $error};
}

# Runs a campaign in a child process, which must not run the destructors of the shared servers.
sub fork_campaign ($schedule, %options) {
    my @hosts = map { Test::Network->add_host(++$host_count) } 1 .. 2;
    my ($name, $seed) = ('cluster' . $host_count / 2, int rand 2**31);
    my $pid = fork // die "cannot fork: $!";
    return {name => $name, pid => $pid, schedule => $schedule} if $pid;
    srand $seed;
    local @SIG{qw(HUP INT PIPE TERM)} = ('DEFAULT') x 4;
    write_file("$directory/$name.json", to_json(run_campaign($name, $schedule, hosts => \@hosts, %options)));
    return _exit(0);
}

sub restart_broker () {
    my ($broker, $method) = (1 + $restart_count % 3, $restart_count++ % 2 ? 'stop' : 'kill_broker');
    sleep 15;
    $kafka->$method($broker);
    sleep 8;    # longer than the broker's session
    $kafka->start($broker)->wait_for_replicas('__consumer_offsets');
    return;
}

sub run_round ($restarts_brokers, @schedules) {
    my @campaigns = map { fork_campaign($_, producer_properties => {$restarts_brokers ? ('enable.idempotence' => 'true') : ()}) } @schedules;
    for my $campaign (@campaigns) {
        restart_broker() while waitpid($campaign->{pid}, $restarts_brokers ? WNOHANG : 0) == 0;
        my $outcome = from_json(read_file("$directory/$campaign->{name}.json"));
        push @results, map { +{%$_, restarts_brokers => $restarts_brokers} } @{ $outcome->{results} };
        ok(!$outcome->{error}, "the sinks stay exact when the leader is: " . join '; ', @{ $campaign->{schedule} }) or diag $outcome->{error};
    }
    return;
}

# Prints the distribution of the results' delays, and returns its 99th percentile.
sub report_delays ($label, @selected) {
    my @delays_s = sort { $a <=> $b } map { $_->{delay_s} // () } @selected or return;
    my @percentiles_s = map { $delays_s[ceil($_ * @delays_s) - 1] } 0.5, 0.99, 1;
    note sprintf '%-60s %3d takeovers: median %4.1f s, p99 %4.1f s, max %4.1f s', $label, scalar @delays_s, @percentiles_s;
    return $percentiles_s[1];
}

if (!$fault_count) {
    my @schedule = shuffle @faults;
    run_round(0, map { [splice @schedule, 0, 2] } 1 .. ceil(@faults / 2));
    done_testing;
    exit;
}

# A small count still gets three rounds.
my $cluster_count = min(10, ceil($fault_count / 3 / (@faults + 1)));
for (my $round = 1; @results < $fault_count && Test::More->builder->is_passing; $round++) {
    run_round($round % 3 == 2, map { [shuffle @faults, 'stopped'] } 1 .. $cluster_count);
}
note scalar(@results), " faults of a leader, and $restart_count restarts of a broker";
my @stable = grep { !$_->{restarts_brokers} } @results;
for my $fault (@faults) {
    report_delays($fault, grep { $_->{fault} eq $fault } @stable);
}
report_delays('any fault, while brokers restart', grep { $_->{restarts_brokers} } @results);
cmp_ok(report_delays('any fault but a clean stop', grep { $_->{fault} ne 'stopped' } @stable), '<', 15, 'the p99 of a takeover is under 15 s');
cmp_ok(report_delays('a clean stop', grep { $_->{fault} eq 'stopped' } @stable), '<', 3, 'the p99 of a handover is under 3 s');

done_testing;
