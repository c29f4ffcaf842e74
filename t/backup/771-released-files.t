# Files that a release counted are protected against being saved again, though it stored no sample of them.
use v5.36;
use Test::More;
use File::Basename qw(basename);
use Test::Kafka;
use Test::Process;
use Test::Released qw(create_node feed_stage);
use Test::Util qw(get_source_directory read_file);

my $kafka = Test::Kafka->start_mock->create_topic('released', 2);

for my $release (grep { -d } glob get_source_directory() . '/t/released/*') {
    subtest basename($release) => sub {
        my $node = create_node($kafka)->configure(pipeline => {dedupe => undef}, 'source topic' => undef);
        Test::Process->spawn([qw(tar --extract --file), "$release/stopped.tar.gz"], dir => $node->path)->get_output;
        feed_stage($node, 1);
        my $read_count = $node->get_status->{events}{read};
        $node->append_events('in/saved-again.jsonl', reverse split /\n/, read_file($node->path('in/growing.jsonl')));
        like($node->run('run', '--until-end')->{stderr}, qr/saved-again\.jsonl" repeats .*growing\.jsonl/, 'a repeat is refused');
        is($node->get_status->{events}{read}, $read_count, 'and no event is read again');
    };
}

done_testing;
