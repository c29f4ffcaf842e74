# recount from files, stopped and running.
use v5.36;
use Test::More;
use Text::ParseWords qw(shellwords);
use Test::Events qw(make_sale);
use Test::Node;
use Test::Process;
use Test::Recount qw(assert_refusal export_totals format_range make_day_sales);
use Test::Util qw(get_program_path);

sub put_lines ($node, $name, @lines) { return $node->put_file($name, map { "$_\n" } @lines) }

sub create_node (%pipeline) {
    my $node = Test::Node->new(pipeline => {workers => 2, shards => 4, %pipeline}, 'source s' => {kind => 'file', path => 'in'});
    put_lines($node, "in/$_.jsonl", make_day_sales($_)) for 4 .. 6;
    return $node;
}

sub create_counted_node (%pipeline) {
    my $node = create_node(%pipeline);
    $node->get_output('run', '--until-end');
    return $node;
}

sub correct_day ($day) { return map { s/"amount":10\b/"amount":110/r } make_day_sales($day) }

sub run_printed_command ($node, $message) {
    my ($command) = $message =~ /run "tillring (recount --from [^"]*)"/;
    return Test::Process->spawn([get_program_path(), shellwords($command // 'missing')], dir => $node->path)->get_output;
}

subtest 'a corrected mapping' => sub {
    my $node = create_counted_node();
    my $events = $node->get_status->{events};
    $node->configure('source s' => {'field.category' => 'department'});
    my $before = export_totals($node);
    like($node->get_output('recount', format_range(5), '--dry-run'), qr/total_sales +55\.0000 +55\.0000.*Would change 10 windows of 2 stores/s,
        'a dry run prints the totals');
    is_deeply(export_totals($node), $before, 'and changes nothing');

    is($node->run_json('recount', format_range(5))->{events}, 10, 'one day of three reads only its own file');
    is_deeply([map { $node->get_total(total_sales => category => $_) } qw(old new)], [110, 55], 'and moves only its own sales');
    $node->get_output('recount', format_range(4, 6), '--store', 'A');
    is_deeply([map { $node->get_total(total_sales => category => 'old', store_id => $_) } qw(A B)], [0, 60], '--store leaves other stores');
    $node->get_output('recount', format_range(4, 6));
    $node->get_output('run', '--until-end', '--state', 'fresh');
    is_deeply(export_totals($node), export_totals($node, '--state', 'fresh'), 'all days equal a fresh run');
    is_deeply($node->get_status->{events}, $events, 'no event counter changes');
    is($node->run_json('recount', format_range(4, 6))->{changed_windows}, 0, 'a second recount changes nothing');
    ok(!-e $node->path('tillring-state/recount'), 'the scratch state is removed');
};

subtest 'a wrong store and time' => sub {
    my $node = Test::Node->new('source s' => {kind => 'file', path => 'in', 'field.store' => 'till', 'field.time' => 'uploaded'});
    put_lines($node, "in/$_.jsonl", make_day_sales($_, till => 'T1', uploaded => "2024-03-0${\ ($_ - 1)}T23:00:00Z")) for 5, 6;
    $node->get_output('run', '--until-end');
    $node->configure('source s' => {'field.store' => undef, 'field.time' => undef});
    is($node->run_json('recount', format_range(6))->{totals}[0]{after}{total_sales}, '55.0000', 'dates indexed under another mapping are not trusted');
    $node->get_output('recount', format_range(4, 6));
    $node->get_output('run', '--until-end', '--state', 'fresh');
    is_deeply(export_totals($node), export_totals($node, '--state', 'fresh'), 'the tables equal a fresh run');
};

subtest 'a file corrected in place' => sub {
    my $node = create_counted_node();
    put_lines($node, 'in/5.jsonl', correct_day(5));
    my $message = $node->run('run', '--until-end')->{stderr};
    like(run_printed_command($node, $message), qr/total_sales +55\.0000 +155\.0000/, 'the refusal prints the command');
    is($node->run('run', '--until-end')->{exit}, 0, 'the file is no longer refused');
    $node->append_events('in/5.jsonl', make_sale(amount => 1000));
    $node->get_output('run', '--until-end');
    is($node->get_total, 1265, 'and is continued when it grows');
    is($node->run_json('recount', format_range(4, 6))->{changed_windows}, 0, 'a later recount agrees');
};

subtest 'a correction under another name, while running' => sub {
    my $node = create_node();
    put_lines($node, 'in/5-online.jsonl', make_sale(store => 'WEB', time => '12:00', amount => 1000));
    $node->start->wait_for_events(counted => 31);
    put_lines($node, 'in/5-corrected.jsonl', correct_day(5));
    my $problem = $node->wait_for('the refusal', sub { $node->get_status->{sources}[0]{problem} });
    run_printed_command($node, $problem);
    is($node->get_total, 1265, 'the printed command keeps the other file of that day');
    $node->wait_for('health', sub { $node->get_status->{healthy} });
    put_lines($node, 'in/5-late.jsonl', make_sale(time => '13:00', amount => 10_000));
    $node->append_events('in/5-online.jsonl', make_sale(store => 'WEB', time => '12:30', amount => 100_000));
    $node->wait_for_events(counted => 33);
    unlink $node->path('in/5.jsonl');
    is($node->run_json('recount', format_range(4, 6))->{changed_windows}, 0, 'the given paths stay the source, with what came later');
    is($node->get_total, 111_265, 'so the correction lasts');
};

subtest 'copies and continuations count once' => sub {
    my $node = create_counted_node();
    put_lines($node, 'in/copy.jsonl', make_day_sales(5));
    put_lines($node, 'in/longer.jsonl', make_day_sales(6), make_sale(time => '2024-03-06T20:00:00Z', amount => 1000));
    $node->get_output('run', '--until-end');
    is($node->run_json('recount', format_range(4, 6))->{changed_windows}, 0, 'beside their originals');
    unlink map { $node->path("in/$_.jsonl") } 5, 6;
    is($node->run_json('recount', format_range(4, 6))->{changed_windows}, 0, 'and in place of them');
};

subtest 'refusals' => sub {
    my $node = create_counted_node();
    assert_refusal($node, ['--from', '2024-03-05'], 2, qr/usage/, '--to is required');
    assert_refusal($node, [qw(--from 2024-03-05T10:30 --to 2024-03-06)], 2, qr/--from splits a window.*T10:00:00Z or .*T11:00:00Z/, 'a split window');
    put_lines($node, 'a.jsonl', make_day_sales(5, store => 'A'));
    assert_refusal($node, [format_range(5), 'a.jsonl'], 1, qr/no event in the range for store "B"/, 'paths that lack a store');
    unlink $node->path('in/4.jsonl');
    assert_refusal($node, [format_range(4)], 1, qr{in/4\.jsonl", which is missing}, 'a deleted file');
    put_lines($node, 'in/6.jsonl', make_day_sales(9));
    assert_refusal($node, [format_range(6)], 1, qr{in/6\.jsonl", which is missing or now holds other events}, 'a path that was reused');
    $node->get_output('recount', format_range(4), '--force');
    is($node->get_total, 110, '--force counts without the file');

    my $reused_node = create_counted_node();
    put_lines($reused_node, 'in/5.jsonl', make_day_sales(5, store => 'C'));
    $reused_node->get_output('run', '--until-end');
    assert_refusal($reused_node, [format_range(5)], 1, qr/holds other events/, 'a path that another store reused on the same day');

    my $piped_node = Test::Node->new;
    $piped_node->get_output('run', '-', {stdin => join '', map { "$_\n" } make_day_sales(5)});
    assert_refusal($piped_node, [format_range(5)], 1, qr/pipe/, 'events from a pipe');
    assert_refusal(create_counted_node(retention => '31d'), [qw(--from 2023-01-01 --to 2024-03-06)], 2, qr/past retention/, 'an expired range');
};

subtest 'rejects' => sub {
    my $node = create_node();
    $node->append_events('in/5.jsonl', make_sale(amount => 'many'), make_sale(amount => 'x', total => 100),
        make_sale(time => '2024-03-06T10:00:00Z', amount => 'x', total => 1000));
    $node->run('run', '--until-end');
    put_lines($node, 'in/5.jsonl', make_day_sales(5), make_sale(amount => 7), make_sale(amount => 100), make_sale(amount => 'y'));
    $node->get_output('recount', format_range(5));
    is($node->get_total, 272, 'a corrected row counts');
    like(join("\n", map { $_->{detail} } @{ $node->export_table('rejects') }), qr/\A[^\n]*"y"[^\n]*\z/, 'the rejects are those of the corrected file');

    $node = Test::Node->new(pipeline => {late => 'drop'}, 'source s' => {kind => 'file', path => 'in'});
    put_lines($node, 'in/a.jsonl', make_day_sales(7));
    $node->get_output('run', '--until-end');
    put_lines($node, 'in/late.jsonl', make_day_sales(5), make_day_sales(6));
    $node->run('run', '--until-end');
    $node->get_output('recount', format_range(5));
    is_deeply([$node->get_total, scalar @{ $node->export_table('rejects') }], [110, 10], 'late events in the range count, and the others stay rejects');
};

subtest 'files that were given to run, with no settings file' => sub {
    my $node = Test::Node->new;
    my $put_export = sub ($name, $amount) {
        return $node->put_file($name, "when,store_id,amount\n", map { "2024-03-05 1$_:00,A," . ($_ ? 1 : $amount) . "\n" } 0 .. 9);
    };
    my $run = sub ($name) { Test::Process->spawn([get_program_path(), qw(run --field time=when), $name], dir => $node->path)->finish };
    $put_export->('day.csv', 1);
    $run->('day.csv');
    $put_export->('day.csv', 11);
    run_printed_command($node, $run->('day.csv')->{stderr});
    is($node->get_total, 20, 'the printed command repeats the options');
    $put_export->('day (1).csv', 21);
    run_printed_command($node, $run->('day (1).csv')->{stderr});
    is_deeply([$node->get_total, $run->('day (1).csv')->{exit}], [30, 0], 'and quotes the path');
};

subtest 'fingerprints' => sub {
    my $node = create_counted_node(dedupe => '400d');
    put_lines($node, 'corrected.jsonl', correct_day(5));
    $node->get_output('recount', format_range(5), 'corrected.jsonl');
    put_lines($node, 'in/resent.jsonl', (correct_day(5))[-1]);
    $node->get_output('run', '--until-end');
    is($node->get_total, 265, 'the corrected event is remembered');
    put_lines($node, 'in/repeated.jsonl', reverse make_day_sales(4));
    is($node->run('run', '--until-end')->{exit}, 0, 'a repeat of old events is read while dedupe remembers them');
    put_lines($node, 'in/original.jsonl', (make_day_sales(5))[-1]);
    $node->get_output('run', '--until-end');
    is($node->get_total, 275, 'and the replaced one is not');
};

done_testing;
