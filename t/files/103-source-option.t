# "run --source NAME PATH" reads the path under that source's file_identity and overlap settings.
use v5.36;
use Test::More;
use Test::Events qw(make_sale);
use Test::Node;

my @sales = map { make_sale(amount => $_) } 1 .. 3;
my $node = Test::Node->new('source in' => {kind => 'file', path => 'in', file_identity => 'path', overlap => 'count'});
for my $name (qw(a.jsonl b.jsonl)) {
    $node->append_events($name, @sales);
    $node->get_output('run', '--source', 'in', $node->path($name));
}
is($node->get_total, 12, 'with file_identity = path, an identical file at another path is counted');

$node->configure('source in' => {file_identity => undef})->append_events('c.jsonl', reverse @sales);
$node->get_output('run', '--source', 'in', $node->path('c.jsonl'));
is($node->get_total, 18, 'with overlap = count, so is a file that repeats counted events');
done_testing;
