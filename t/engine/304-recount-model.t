# Events are counted under a wrong mapping, and recounted in random parts with random kills.  The result is the model's.
use v5.36;
use Test::More;
use List::Util qw(shuffle uniq);
use Time::HiRes qw(sleep);
use Time::Piece ();
use Test::Model;
use Test::Node;
use Test::Util qw(seed_random);

note 'seed ', seed_random();
my $model = Test::Model->new(dedupe => 1);
my @events = $model->generate_events(3000);
my $node = Test::Node->new(
    pipeline           => {workers => 2, shards => 4, dedupe => '400d'},
    'dimension stores' => {path => 'stores.csv'},
    'source s'         => {kind => 'file', path => 'in', amount_scale => 100},
);
$node->put_file('stores.csv', $model->format_stores_csv);
$node->append_events("in/$_.jsonl", @events[1000 * $_ .. 1000 * $_ + 999]) for 0 .. 2;
$node->run('run', '--until-end');
my $counters = Test::Model::read_counters($node);
$node->configure('source s' => {amount_scale => undef});

sub is_midweek ($time) { return Time::Piece->strptime(substr($time, 0, 10), '%Y-%m-%d')->day_of_week =~ /[2-5]/ }

# Each store's history is cut at one of its windows.  UTC offsets change on weekends, where a cut can be refused.
my (%starts_by_store, @parts);
push @{ $starts_by_store{ $_->{store_id} } }, $_->{window_start} for @{ $node->export_table('stores') };
for my $store (sort keys %starts_by_store) {
    my ($cut) = grep { is_midweek($_) } shuffle uniq @{ $starts_by_store{$store} };
    push @parts, ['--store', $store, '--from', '2020-01-01', '--to', $cut], ['--store', $store, '--from', $cut, '--to', '2030-01-01'];
}

my $kill_count = 0;
for my $part (shuffle @parts) {
    if (rand() < 0.5) {
        my $recount = $node->spawn('recount', @$part);
        sleep rand 0.3;
        kill 'KILL', -$recount->pid;
        $kill_count += $recount->finish->{wait_status} == 9;
    }
    $node->get_output('recount', @$part);
}
note scalar(@parts) . " recounts, $kill_count kills";
is_deeply(Test::Model::export_tables($node), $model->compute_tables, 'the tables equal the model');
is_deeply(Test::Model::read_counters($node), $counters, 'no counter has changed');
is($node->run_json('recount', qw(--from 2020-01-01 --to 2030-01-01))->{changed_windows}, 0, 'one recount of every store agrees');

done_testing;
