# A backup holds the schemas that were fetched from a registry, so that a restored state can decode its rejects.
use v5.36;
use Test::Events qw(make_sale);
use Test::More;
use Test::Node;
use Test::Util qw(read_file);

my $node = Test::Node->new('source tills' => {kind => 'file', path => 'in'});
$node->append_events('in/a.jsonl', make_sale());
$node->get_output('run', '--until-end');
$node->put_file("tillring-state/schemas/$_", "schema $_") for '7', '.8.new';
$node->get_output(backup => 'kept');
$node->configure(pipeline => {state => 'restored'})->get_output(restore => 'kept');
is(read_file($node->path('restored/schemas/7')), 'schema 7', 'a schema is restored');
ok(!-e $node->path('restored/schemas/.8.new'), 'an unfinished one is not');

done_testing;
