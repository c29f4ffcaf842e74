# Every name that users' programs read is listed in public-names.txt, beside this file.  Many are made from C
# identifiers, so a rename in the source could change one unnoticed.  A new name must be added to the list.
use v5.36;
use Test::More;
use File::Basename qw(dirname);
use List::Util qw(uniq);
use Test::Events qw(format_iso_time make_footfall make_inventory make_receipt make_sale);
use Test::Kafka;
use Test::Node;
use Test::Process;
use Test::Util qw(from_json get_program_path read_file write_file);
use Test::Web;

my @names;

# The last name in backquotes at the start of a heading or a table row, under its heading.
sub collect_reference ($topic) {
    my $heading = '';
    for (split /\n/, Test::Process->spawn([get_program_path(), 'reference', $topic])->get_output) {
        if (/^## (.*)/) {
            $heading = $1 =~ s/`//gr =~ s/ [\[A-Z].*(?<!NAME\])$//r;
            push @names, "$topic: $heading" if /`/;
        }
        push @names, "$topic: $heading $1" =~ s/  / /r if /^\| `([^` =]+)/;
    }
    return;
}

sub collect_members ($path, $value) {
    if (ref $value eq 'ARRAY') {
        collect_members("$path\[]", $_) for @$value;
    } elsif (ref $value eq 'HASH') {
        for my $key (keys %$value) {
            push @names, "$path.$key";
            collect_members("$path.$key", $value->{$key});
        }
    }
    return;
}

collect_reference($_) for qw(commands settings tables doctor);

my $kafka = Test::Kafka->start_mock->create_topic('sales')->produce('sales', [make_sale(time => format_iso_time(time - 60))]);
my $node = Test::Node->new(
    pipeline           => {workers => 1, shards => 1, backup_to => 'backups'},
    'dimension stores' => {path    => 'stores.csv'},
    'source topic'     => $kafka->make_source_section('sales'),
    'sink copy'        => {kind => 'file', path => 'out', every => '10ms'},
);
$node->put_file('stores.csv', "store_id,name,region\nA,Alpha,North\nB,Beta,South\n");
my @events = map { $_->(store => 'B', time => format_iso_time(time - 60)) } \&make_sale, \&make_receipt, \&make_inventory, \&make_footfall;
$node->append_events('in/a.jsonl', @events, make_sale(store => 'B', time => format_iso_time(time - 86_460)), make_sale(amount => 'bad'));
my $web = Test::Web->start($node);
$node->wait_for_events(read => 7);
$node->wait_for('a delivery', sub { glob $node->path('out/velocity*') and $node->get_status->{sinks}[0]{lag_batches} == 0 });
$node->wait_for_backup;

collect_members("json: $_", $node->run_json($_)) for qw(status batches shards settings);
collect_members('json: backup', $node->run_json(qw(backup asked)));
collect_members('json: size', from_json($node->get_output(qw(size --json))));
$node->wait_for('a reject example', sub { @{ $web->get_json('/api/pipeline')->{rejects}[0]{examples} // [] } });
collect_members("api: $_", $web->get_json("/api/$_" . ($_ eq 'store' ? '?id=B' : ''))) for qw(chain stores store pipeline);
for (grep { !/^#/ } split /\n/, $web->get('/metrics')->{content}) {
    my ($metric, $labels) = /^(\w+)(?:\{(.*)\})?/;
    push @names, "metric: $metric", map { "metric: $metric $_" } ($labels // '') =~ /(\w+)="/g;
}
push @names, map { 'state: ' . s{.*tillring-state/}{}r =~ s{(?<=/)[\da-f-]+\z}{ID}r } glob $node->path('tillring-state/{*,*/*}');
$node->stop;
collect_members('json: doctor', from_json($node->run(qw(doctor --json))->{stdout}));

my $list_path = dirname(__FILE__) . '/public-names.txt';
@names = uniq sort @names;
write_file($list_path, map { "$_\n" } @names) if $ENV{TILLRING_TEST_WRITE_NAMES};
my %is_pinned = map { $_ => 1 } split /\n/, read_file($list_path);
my %exists = map { $_ => 1 } @names;
is_deeply([grep { !$exists{$_} } sort keys %is_pinned], [], 'every pinned name exists');
is_deeply([grep { !$is_pinned{$_} } @names],            [], 'every name is pinned');
done_testing;
