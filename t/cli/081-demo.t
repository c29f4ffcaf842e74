# tillring demo, without a terminal.
use v5.36;
use HTTP::Tiny ();
use List::Util qw(all any uniq);
use Test::More;
use Test::Node;
use Test::Util qw(create_temp_directory from_json wait_until);

my $node = Test::Node->new;
my $temp_directory = create_temp_directory();
my $demo = $node->spawn(qw(demo --state tillring-state --duration 10m), {env => {TMPDIR => $temp_directory}});
sub wait_for_output ($pattern) {
    return wait_until("output like $pattern", sub { $demo->stdout =~ $pattern || !$demo->is_running });
}

wait_for_output(qr/^Stores running hottest.*\n.*\dx$/m);
wait_for_output(qr/^Dashboard/m);
my ($dashboard) = $demo->stdout =~ m{^Dashboard: (http://127\.0\.0\.1:\d+/)$}m;
like(HTTP::Tiny->new(http_proxy => undef, proxy => undef)->get($dashboard)->{content}, qr/<html/i, 'the demo serves the dashboard');

# The terminal dashboard may appear before the history is committed, but a watermark appears only afterwards.
wait_until('the history', sub { $node->get_status->{watermark}{newest} });
my $read = $node->get_status->{events}{read};
wait_until('more events', sub { $node->get_status->{events}{read} > $read });

# Pausing fixes the commit that both the terminal and the API show.
$node->get_output('pause');
my $chain = from_json(HTTP::Tiny->new(http_proxy => undef, proxy => undef)->get("${dashboard}api/chain")->{content});

my $run = $demo->signal('INT')->finish;
my ($last_frame) = $run->{stdout} =~ /.*^Top sellers this hour[^\n]*\n(.*?)\n\n/ms;
my @terminal_sales = $last_frame =~ / (\d+\.\d\d) +\d+ /g;
my @api_sales = map { sprintf '%.2f', $_ } sort { $b <=> $a } map { $_->{sales_now} } @{ $chain->{categories} };
is_deeply(\@terminal_sales, [@api_sales[keys @terminal_sales]], 'the terminal and the API agree on this hour');
is($run->{exit}, 0, 'SIGINT exits with 0') or diag $run->{stderr};
like($run->{stdout}, qr/^Top sellers this hour.*\n +\w.* \d+\.\d\d +\d+ /m, 'the demo shows top sellers');
is_deeply([glob "$temp_directory/*"], [], 'the temporary directory is removed');
is($node->get_status->{events}{rejected}, 0, 'nothing was rejected');

my $stores = $node->export_table('velocity');
is(scalar(uniq(map { $_->{store_name} } @$stores)), 40, 'the kept state has forty named stores');
ok((all { $_->{days} >= 29 } @$stores), 'each has a month of history');
my ($rush_store) = $run->{stdout} =~ /^(.*) has a rush/m;
ok((any { $_->{store_name} eq $rush_store && $_->{velocity} > 1.2 } @$stores), 'the store with the rush runs hot');

my $second_run = $node->run(qw(demo --state tillring-state));
is($second_run->{exit}, 2, 'a state directory in use gets no simulated sales');
like($second_run->{stderr}, qr/"tillring-state": it is not empty/, 'the error names the directory');

done_testing;
