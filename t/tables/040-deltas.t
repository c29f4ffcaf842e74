# Declared tables whose partitions are too large for one row, so that they are stored as deltas and compacted.
use v5.36;
use Test::More;
use List::Util qw(sum0);
use Test::Events qw(make_sale);
use Test::Node;
use Test::Sink::File;
use Test::Sink::Scenarios qw(create_sink_node);
use Test::Util qw(read_file write_file);
use Test::Web;

my $seed = $ENV{TILLRING_TEST_SEED} // 1;
note "seed $seed";
srand $seed;

my %by_sku = (group_by => 'sku', window => '1d', 'measure.revenue' => 'sum(amount)', 'measure.lines' => 'count(*)');
my %tables = ('table by_store' => {%by_sku}, 'table by_chain' => {%by_sku, per => 'chain'});
my @stores = qw(A B C);

# Skus have every length around that of a merger's prefix, and long ones fill a block with few cells.
sub make_sku ($index, $size = $index % 2 ? 100 : $index % 21) { return sprintf '%0*d', $size, $index }

sub make_sales ($count, %fields) {
    return map { {store => $stores[rand @stores], sku => make_sku(int rand 900), amount => 1 + int rand 99, %fields} } 1 .. $count;
}

sub append_sales ($node, $path, @sales) { return $node->append_events($path, map { make_sale(%$_) } @sales) }

# Returns a line for each group, in key order.
sub sum_sales ($keys, @sales) {
    my %amounts;
    push @{ $amounts{"@$_{@$keys}"} }, $_->{amount} for @sales;
    return [map { sprintf '%s %d.0000 %d', $_, sum0(@{ $amounts{$_} }), scalar @{ $amounts{$_} } } sort keys %amounts];
}

sub format_rows ($rows) {
    return [map { join ' ', grep { defined } @$_{qw(store_id sku revenue lines)} } @$rows];
}

sub assert_tables ($node, $name, $sales, @arguments) {
    is_deeply(format_rows($node->export_table('by_store', @arguments)), sum_sales([qw(store sku)], @$sales), "by store, $name");
    return is_deeply(format_rows($node->export_table('by_chain', @arguments)), sum_sales(['sku'], @$sales), "by chain, $name");
}

sub assert_top_products ($web, $query, $name, @sales) {
    my @expected = sort { (split ' ', $b)[1] <=> (split ' ', $a)[1] || $a cmp $b } @{ sum_sales(['sku'], @sales) };
    my $result = $web->get_json("/api/table?table=by_store&group=sku&sort=-revenue&from=2024-03-05&$query");
    return is_deeply([$result->{found}, format_rows($result->{rows})], [scalar @expected, [@expected[0 .. $#{ $result->{rows} }]]], $name);
}

subtest 'queries, recount, backup and retention' => sub {
    my $node = Test::Node->new(%tables, pipeline => {workers => 2, shards => 2, batch_events_max => 150}, 'dimension stores' => {path => 'stores.csv'});
    $node->put_file('stores.csv', "store_id,region\nA,North\nB,North\nC,South\n");
    my $web = Test::Web->start($node);
    my @sales = make_sales(6000);
    append_sales($node, 'in/a.jsonl', @sales);
    $node->wait_for_events(counted => scalar @sales);
    assert_tables($node, 'after many commits', \@sales);
    assert_top_products($web, 'limit=20', "the chain's top products come from the roll-up", @sales);
    assert_top_products($web, 'limit=20&region=North', "a region's do not", grep { $_->{store} ne 'C' } @sales);
    assert_top_products($web, 'limit=20&id=B', "nor do a store's", grep { $_->{store} eq 'B' } @sales);
    my ($status) = grep { $_->{name} eq 'by_store' } @{ $node->get_status->{tables} };
    cmp_ok($status->{rows}, '<', 0.9 * @sales, 'compaction has added up cells');

    my $backup = $node->run_json('backup', $node->path('backups'));
    $node->get_output('restore', $backup->{path}, '--state', 'restored');
    assert_tables($node, 'in a backup', \@sales, '--state', 'restored');

    @sales = (@sales[0 .. 2999], make_sales(500, sku => make_sku(901)));
    append_sales($node, 'corrected.jsonl', @sales);
    $node->get_output(qw(recount --from 2024-03-05 --to 2024-03-06 corrected.jsonl));
    assert_tables($node, 'after a recount', \@sales);
    assert_top_products($web, 'limit=21', 'which also corrects the roll-up', @sales);

    $node->configure(map { ($_ => {retention => '2d'}) } keys %tables)->get_output('reload');
    @sales = map { {store => $stores[$_ % 3], sku => make_sku($_), amount => 1, time => '2024-03-20T10:00:00Z'} } 1 .. 12;
    append_sales($node, 'in/b.jsonl', @sales);
    $node->wait_for('the deletion', sub { 2 == grep { $_->{rows} == @sales && $_->{bytes} < 4000 } @{ $node->get_status->{tables} } });
    assert_tables($node, 'after retention', \@sales);
};

subtest 'a sink is sent only the changed rows' => sub {
    my $sink = Test::Sink::File->new;
    my $node = create_sink_node($sink, tables => 'by_store, by_chain')->configure(%tables, pipeline => {batch_events_max => 500});
    my (@sales, %sent_counts);
    for my $count (5000, 3, 200) {
        my @added = make_sales($count);
        push @sales, @added;
        append_sales($node, 'in/a.jsonl', @added);
        $node->get_output('run', '--until-end');
        for my $case ([by_store => qw(store sku)], [by_chain => 'sku']) {
            my ($table, @keys) = @$case;
            my $rows = format_rows($sink->read_rows($table));
            my %is_changed = map { ("@$_{@keys}" => 1) } @added;
            is_deeply([@$rows[$sent_counts{$table} .. $#$rows]], sum_sales(\@keys, grep { $is_changed{"@$_{@keys}"} } @sales), "$table, $count sales")
                if $sent_counts{$table};
            $sent_counts{$table} = @$rows;
        }
    }
};

subtest 'a crash within a delta, and a damaged block' => sub {
    my $node = Test::Node->new(%tables, pipeline => {workers => 1, shards => 1, memory => '32M', trigger => '1h'},
        'source tills' => {kind => 'file', path => 'in'});
    mkdir $node->path($_) for qw(in points);
    my @sales;
    for my $round (1 .. 3) {
        my @added = map { {store => 'A', sku => make_sku($_ * $round, 250), amount => $round} } 1 .. 4000;
        push @sales, @added;
        append_sales($node, 'in/a.jsonl', @added);
        my $crash_point = $node->put_file('points/chunk-applied');
        $node->get_output('run', '--until-end', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
        ok(!-e $crash_point, "a worker was killed between two transactions of round $round");
    }
    assert_tables($node, 'after the crashes', \@sales);

    my $path = $node->path('tillring-state/shards/000.mdb');
    my $sku = make_sku(3999, 250);
    write_file($path, read_file($path) =~ s/$sku/make_sku(4000, 250)/ger);
    like($node->run('export', 'by_store')->{stderr}, qr/000\.mdb" has a row that fails its checksum/, 'a changed block is detected');
};

done_testing;
