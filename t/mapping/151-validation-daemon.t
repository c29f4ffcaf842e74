# A daemon's validation of a new source continues while the first events count, and survives a hung probe.
use v5.36;
use Test::More;
use Test::Events qw(make_footfall make_sale);
use Test::Kafka;
use Test::Node;
use Test::Util qw(read_file);

my $kafka = Test::Kafka->start_mock;
my $topic_count = 0;

# Each returns a daemon that looks for categories in "dept", and a function that sends it events.
my %start_on = (
    file => sub {
        my $node = Test::Node->new('source in' => {kind => 'file', path => 'in', 'field.category' => 'dept'});
        $node->put_file('in/a.jsonl');
        return ($node->start, sub (@events) { $node->append_events('in/a.jsonl', @events) });
    },
    kafka => sub {
        my $topic = 'tills' . ++$topic_count;
        $kafka->create_topic($topic);
        my $node = Test::Node->new('source in' => $kafka->make_source_section($topic, 'field.category' => 'dept'));
        return ($node->start, sub (@events) { $kafka->produce($topic, \@events) });
    },
);

for my $case ([file => 3, qr/held back/], [kafka => 3, qr/held back/], [file => 1200, qr/Nothing more from/]) {
    my ($kind, $sale_count, $log_pattern) = @$case;
    subtest "footfall, and then $sale_count wrongly mapped sales, from $kind" => sub {
        my ($node, $send) = $start_on{$kind}->();
        for my $count (1, 2) {
            $send->(make_footfall());
            $node->wait_for_events(counted => $count);
        }
        $send->((make_sale()) x $sale_count);
        $node->wait_for_log($log_pattern);
        like($node->read_log, qr/field.category = dept is in none/, 'the cause is named');
        is($node->stop->{exit}, 0, 'the daemon stops');
        is($node->get_status->{events}{read}, 2, 'with no sale committed');
        $node->start->wait_for_log(qr/dept is in none/);
        $node->stop;

        $node->configure('source in' => {'field.category' => undef})->get_output('run', '--until-end');
        is($node->get_total('total_sales', category => 'dairy'), $sale_count, 'so the corrected run has them all');
    };
}

subtest 'footfall, and then a sale without the field, and one with it' => sub {
    my ($node, $send) = $start_on{file}->();
    $send->(make_footfall());
    $node->wait_for_events(counted => 1);
    $send->(make_sale());
    $node->wait_for_log(qr/held back/);
    $send->(make_sale(dept => 'tea', amount => 2));
    $node->wait_for_events(counted => 3);
    is($node->get_total, 3, 'both count');
};

sub find_probe_pid ($node) {
    my $pid = $node->daemon->pid;
    my ($probe) = grep { (eval { read_file("/proc/$_/cmdline") } // '') =~ /\0probe\0/ }
        split ' ', read_file("/proc/$pid/task/$pid/children");
    return $probe;
}

subtest 'a probe that hangs' => sub {
    my ($node, $send) = $start_on{file}->();
    my $probe = $node->wait_for('the probe', sub { find_probe_pid($node) });
    kill 'STOP', $probe;
    $node->wait_for('the probe to stop', sub { read_file("/proc/$probe/status") =~ /^State:\s+T/m });
    $send->(make_sale(dept => 'tea'));
    $node->wait_for_events(counted => 1);
    is($node->get_total, 1, 'is replaced');
};
done_testing;
