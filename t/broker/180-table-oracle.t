# Random declared tables over random events equal DuckDB's GROUP BY, through kills, spills, duplicates, updates,
# late product rows and an added measure.  TILLRING_TEST_LONG runs more rounds.
use v5.36;
use Test::More;
use List::Util qw(shuffle);
use Test::Events qw(format_iso_time make_sale);
use Test::Google;
use Test::Node;
use Test::Process;
use Test::Util qw(from_csv get_source_directory read_file seed_random);

note 'seed ', seed_random();
my $root = get_source_directory();
my $environment = Test::Google::prepare_python_env(bench => 'duckdb==2.0.1');

my $start_s = 1_709_960_000;    # the three days from here include a change of offset in New York
my %zones = (A => 'UTC', AB => 'America/New_York', B => 'Asia/Kolkata', C => 'Europe/Paris');
my @skus = map { "p$_" } 1 .. 12;
my @fact_columns = qw(input phase store epoch sku amount quantity count channel discount);

my @common_groups = qw(channel stores.format);
my @line_groups = (@common_groups, qw(sku category products.brand categories.department));
my %vocabulary = (
    lines => {
        groups  => \@line_groups,
        numbers => ['amount', 'quantity', 'discount', 'amount - quantity * products.unit_cost', 'amount * discount'],
    },
    receipts  => {groups => \@common_groups, numbers => ['amount', 'quantity', 'amount - coalesce(discount, 0)']},
    inventory => {groups => \@line_groups,   numbers => ['quantity', 'quantity * products.unit_cost', 'abs(quantity)']},
    footfall  => {groups => \@common_groups, numbers => ['count', 'count * discount']},
);

sub pick_random (@choices) { return $choices[rand @choices] }
sub make_decimal ($max) { return sprintf '%.3f', rand $max }

sub make_measure ($input) {
    my ($x, $y) = map { pick_random(@{ $vocabulary{$input}{numbers} }) } 1, 2;
    return pick_random("sum($x)", "sum($x) - sum($y)", "sum(CASE WHEN channel = 'web' THEN $x ELSE 0 END)", 'count(*)', "count($x)", "avg($x)", "sum($x) / sum($y)");
}

sub make_table ($input) {
    my @groups = (shuffle @{ $vocabulary{$input}{groups} })[0 .. 3];
    my $number = pick_random(@{ $vocabulary{$input}{numbers} });
    return {
        from     => $input,
        per      => pick_random(qw(store chain)),
        window   => pick_random(qw(1h 1d)),
        group_by => join(', ', grep { $_ && rand() < 0.6 } @groups) || undef,
        where    => pick_random(undef, undef, q{channel <> 'staff'}, "$number > 1 OR channel IS NULL"),
        map { ("measure.m$_" => make_measure($input)) } 0 .. 1 + rand 3,
    };
}

sub make_custom_fields () { return (channel => pick_random(qw(web shop staff), undef), discount => pick_random(make_decimal(3), undef)) }

sub make_line ($sign) {
    return {sku => pick_random(@skus, 'unlisted'), quantity => $sign * pick_random(1, 2, 0.5), amount => make_decimal(20), make_custom_fields()};
}

# Returns the event's fields, and its rows for DuckDB.
sub make_event ($id, $store, $shape, $phase) {
    my $epoch = $start_s + int rand 3 * 86_400;
    my %event = (id => $id, version => $phase, store => $store, time => format_iso_time($epoch), category => undef, amount => undef, make_custom_fields());
    my %fact = (%event, phase => $phase, epoch => $epoch, input => $shape);
    if ($shape eq 'receipts') {
        my @lines = map { make_line(1) } 0 .. rand 4;
        for my $column (qw(amount quantity)) { $fact{$column} += $_->{$column} for @lines }
        return {%event, lines => \@lines}, \%fact, map { +{%fact, %$_, input => 'lines'} } @lines;
    }
    my $fields = $shape eq 'footfall' ? {count => int rand 9} : make_line($shape eq 'inventory' ? pick_random(1, -1) : 1);
    return {%event, %$fields, type => $shape eq 'lines' ? 'sale' : $shape}, {%fact, %$fields};
}

sub format_products (@listed) {
    my $csv = "sku,category,brand,unit_cost,valid_from\n";
    for my $index (map { substr $_, 1 } @listed) {
        $csv .= sprintf "p%d,c%d,%s,%.3f,\n", $index, $index % 4, $index % 5 ? 'b' . $index % 3 : '', $index / 7;
        $csv .= sprintf "p%d,c0,b9,2.5,%s\n", $index, format_iso_time($start_s + 100_000) if $index % 3 == 0;
    }
    return $csv;
}

# Each value is rounded before it is summed, and an added measure covers only the second phase.
sub translate_measure ($name, $text) {
    my $filter = $name eq 'added' ? ' FILTER (phase = 2)' : '';
    my $sql = $text =~ s{\b(sum|avg|count)(\((?:[^()]++|(?2))*\))}{$1 eq 'count' ? "$1$2$filter" : "$1(round($2, 4))$filter"}ger;
    return $sql =~ s{/ (.*)}{/ nullif($1, 0)}r . " AS $name";
}

sub format_query ($name, $table) {
    my $is_per_chain = $table->{per} eq 'chain';
    my $zone = $is_per_chain ? q{'UTC'} : 'stores.timezone';
    my $start = $table->{window} eq '1d'
        ? "epoch(timezone($zone, date_trunc('day', timezone($zone, to_timestamp(epoch)))))::BIGINT"
        : "epoch - epoch(timezone($zone, to_timestamp(epoch)))::BIGINT % 3600";
    my @columns = (
        "strftime(make_timestamp(($start) * 1000000), '%Y-%m-%dT%H:%M:%SZ') AS window_start",
        $is_per_chain ? () : 'store AS store_id',
        (map { sprintf q{coalesce(%s, '(unknown)') AS %s}, s/^(sku|category)$/products_fact.$1/r, s/.*\.//r } split /, /, $table->{group_by} // ''),
        map { /^measure\.(.*)/ ? translate_measure($1, $table->{$_}) : () } sort keys %$table,
    );
    my $select = join ', ', @columns;
    return <<~"SQL";
        COPY (SELECT $select FROM products_fact
            ASOF LEFT JOIN products ON products_fact.sku = products.sku AND epoch >= products.from_epoch
            LEFT JOIN categories ON products_fact.category = categories.category
            JOIN stores ON store = stores.store_id
            WHERE input = '$table->{from}' AND (@{[ $table->{where} // 'true' ]}) GROUP BY ALL) TO '$name.csv';
        SQL
}

sub run_duckdb ($node, $tables, @facts) {
    $node->put_file('facts.csv', map { join(',', @$_) . "\n" } \@fact_columns, map { [map { $_ // '' } @$_{@fact_columns}] } @facts);
    my $script = <<~'SQL' . join '', map { format_query($_, $tables->{$_}) } sort keys %$tables;
        CREATE TABLE stores AS FROM read_csv('stores.csv', header = true);
        CREATE TABLE categories AS FROM read_csv('categories.csv', header = true);
        CREATE TABLE products AS SELECT *, coalesce(epoch(valid_from::TIMESTAMP), 0)::BIGINT AS from_epoch
            FROM read_csv('products.csv', types = {unit_cost: 'DECIMAL(12, 4)', valid_from: 'VARCHAR'});
        CREATE TABLE products_fact AS SELECT facts.*, category
            FROM read_csv('facts.csv', types = {amount: 'DECIMAL(12, 4)', quantity: 'DECIMAL(12, 4)', discount: 'DECIMAL(12, 4)'}) facts
            ASOF LEFT JOIN products ON facts.sku = products.sku AND epoch >= from_epoch;
        SQL
    $node->put_file('oracle.sql', $script);
    Test::Process->spawn(["$environment/bin/python", "$root/t/lib/standin/run_duckdb.py", 'oracle.sql'], dir => $node->path)->get_output;
    return;
}

# DuckDB divides in floating point, so a quotient may differ in its last place.  Every other value is exact.
sub assert_table_matches ($node, $name, $table) {
    my $expected = from_csv(read_file($node->path("$name.csv")));
    my @keys = grep { !$table->{"measure.$_"} } sort keys %{ $expected->[0] };
    my %actual = map { (join('|', @$_{@keys}) => $_) } @{ $node->export_table($name) };
    my @differences;
    for my $row (@$expected) {
        my $key = join '|', @$row{@keys};
        my $found = delete $actual{$key} // push(@differences, "$key is missing") && next;
        for my $column (grep { $table->{"measure.$_"} } keys %$row) {
            my ($x, $y) = ($found->{$column}, $row->{$column});
            my $tolerance = $table->{"measure.$column"} =~ m{avg|/} ? 0.0000501 : 0;
            push @differences, "$key: $column is '$x', not '$y'" if $x eq '' || $y eq '' ? $x ne $y : abs($x - $y) > $tolerance;
        }
    }
    push @differences, map { "$_ is extra" } keys %actual;
    ok(@$expected && !@differences, "$name: " . @$expected . " rows from $table->{from}") or diag explain $table, [splice @differences, 0, 5];
    return;
}

sub run_with_kill ($node, $events, $file) {
    $node->append_events("in/$file", map { make_sale(%$_) } @$events);
    my $options = {env => {TILLRING_CRASH_POINTS => $node->path('points'), TILLRING_SPILL_EVENTS => pick_random(90, 100_000)}};
    my $point = $node->put_file('points/' . pick_random(qw(rows-sent journal-written all-prepared committed shard-applied)));
    $node->run('run', '--until-end', $options);
    ok(!-e $point, 'a process is killed');
    $node->get_output('run', '--until-end', $options);
    return;
}

sub run_round ($mode) {
    my %tables = map { ("t$_" => make_table($_ < 3 ? 'lines' : (qw(receipts inventory footfall))[$_ - 3])) } 0 .. 5;
    my $node = Test::Node->new(
        pipeline   => {workers => pick_random(1, 2, 3), shards => pick_random(1, 4), batch_events_max => 400, dedupe => $mode eq 'dedupe' ? '4000d' : undef},
        'source s' => {kind => 'file', path => 'in', overlap => 'count', $mode eq 'updates' ? (updates => 'on', 'field.version' => 'version', 'type.cancel' => 'cancel') : ()},
        (map { ("dimension $_" => {path => "$_.csv"}) } qw(stores products categories)),
        map { ("table $_" => $tables{$_}) } keys %tables,
    );
    $node->put_file('stores.csv', "store_id,timezone,format\n", map { "$_,$zones{$_}," . ($_ eq 'C' ? '' : 'f' . length) . "\n" } sort keys %zones);
    $node->put_file('categories.csv', "category,department\nc0,d0\nc1,d0\nc2,d1\n");
    $node->put_file('products.csv', format_products(@skus[0 .. 8]));

    my (%facts, %first_versions);
    for my $phase (1, 2) {
        my @events;
        for my $id (map { "$phase-$_" } 1 .. 500) {
            my @identity = ($id, pick_random(sort keys %zones), pick_random(qw(lines receipts receipts inventory footfall)));
            my ($event, @rows) = make_event(@identity, $phase);
            ($facts{$id}, $first_versions{$id}) = (\@rows, \@identity);
            push @events, ($event) x ($mode eq 'plain' ? 1 : pick_random(1, 1, 2));
        }
        for my $id ($phase == 2 && $mode eq 'updates' ? grep { rand() < 0.4 } map { "1-$_" } 1 .. 500 : ()) {
            my ($event, @rows) = make_event(@{ $first_versions{$id} }, 2);
            my $is_cancelled = $rows[0]{input} =~ /lines|receipts/ && rand() < 0.3;
            $facts{$id} = $is_cancelled ? [] : \@rows;
            push @events, $is_cancelled ? {%$event, type => 'cancel'} : $event;
        }
        run_with_kill($node, [shuffle @events], "$phase.jsonl");
        next if $phase == 2;
        $tables{$_}{'measure.added'} = make_measure($tables{$_}{from}) for sort keys %tables;
        $node->configure(map { ("table $_" => $tables{$_}) } keys %tables);
    }
    $node->put_file('products.csv', format_products(@skus));
    $node->get_output('run', '--until-end');

    run_duckdb($node, \%tables, map { @{ $facts{$_} } } sort keys %facts);
    assert_table_matches($node, $_, $tables{$_}) for sort keys %tables;
    return;
}

for my $mode ((qw(plain dedupe updates)) x ($ENV{TILLRING_TEST_LONG} ? 10 : 1)) {
    subtest $mode => \&run_round, $mode;
}

done_testing;
