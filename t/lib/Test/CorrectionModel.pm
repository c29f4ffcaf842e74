# A Test::Model with what needs correcting: versions of transactions, dimension rows that arrive late, and products
# that change their category.  It also computes declared tables.  The tables follow from the final dimensions and each
# transaction's current version alone.
#
#   my $model = Test::CorrectionModel->new(window_s => 3600);
#   $node->append_events('in/a.jsonl', $model->generate_versions(source => 'orders', split => 'a', count => 1000));
#   $model->reveal_dimension_rows(0.5);
#   $node->put_file('products.csv', $model->format_products_csv);
package Test::CorrectionModel;

use v5.36;
use parent 'Test::Model';
use List::Util qw(any first shuffle sum0);
use Test::Events qw(format_iso_time);

my $day_s = 86_400;
my ($week_count, $promotion_count) = (8, 3);

sub _pick_random (@choices) { return $choices[rand @choices] }

# With is_ordered, all versions of a transaction are in one split, which decides which of them are duplicates.
# Otherwise they are spread over the splits, and may be read in any order.
sub new ($class, %options) {
    my $self = $class->SUPER::new(stores => 8, is_ordered => rand() < 0.5, %options);
    $self->{products} = {map { ("P$_" => {category => 'category ' . $_ % 7, brand => 'brand ' . $_ % 3}) } 1 .. 30};
    $self->{skus} = [sort keys %{ $self->{products} }];
    $self->{is_hidden} = {map { $_ => 1 } grep { $_ ne 'S1' } @{ $self->{skus} }, $self->list_stores};

    # Windows of 15 minutes have the same boundaries in every zone.  Longer ones are recounted for one store at a time.
    $self->{has_common_windows} = $self->{window_s} == 900;
    for my $week ((shuffle 0 .. $week_count - 1)[0 .. $promotion_count - 1]) {
        push @{ $self->{promotions} }, {%{ $self->_make_range($week) }, sku => "promotion $week", revision => 0};
        $self->{products}{"promotion $week"} = {category => 'offer 0', brand => 'brand 0'};
    }
    return $self;
}

# A week from Tuesday to Tuesday, because UTC offsets change on weekends.
sub _make_range ($self, $week) {
    my $start = $self->get_first_time + (2 + 7 * $week) * $day_s;
    my ($from, $to) = map { substr format_iso_time($_), 0, 10 } $start, $start + 7 * $day_s;
    my $store = $self->{has_common_windows} ? undef : _pick_random($self->list_stores);
    return {week => $week, start => $start, store => $store, arguments => ['--from', $from, '--to', $to, $store ? ('--store', $store) : ()]};
}

# A promotion is a product that is sold in one range only, so a recount of that range applies a change of the product.
sub list_promotions ($self) { return @{ $self->{promotions} } }

sub revise_promotion ($self, $promotion) {
    my $revision = ++$promotion->{revision};
    $self->{products}{ $promotion->{sku} } = {category => "offer $revision", brand => "brand $revision"};
    return;
}

sub pick_range_without_promotion ($self) {
    my %has_promotion = map { $_->{week} => 1 } $self->list_promotions;
    return $self->_make_range(_pick_random(grep { !$has_promotion{$_} } 0 .. $week_count - 1));
}

# Adds each missing store and product to its dimension, with that probability.
sub reveal_dimension_rows ($self, $probability) {
    delete $self->{is_hidden}{$_} for grep { rand() < $probability } sort keys %{ $self->{is_hidden} };
    return;
}

sub format_stores_csv ($self) {
    return grep { !$self->{is_hidden}{s/,.*//sr} } $self->SUPER::format_stores_csv;
}

sub format_products_csv ($self) {
    my @skus = grep { !$self->{is_hidden}{$_} } sort keys %{ $self->{products} };
    return "sku,category,brand\n", map { join(',', $_, @{ $self->{products}{$_} }{qw(category brand)}) . "\n" } @skus;
}

# The margins keep the event in the range whatever its store's zone is.
sub _is_in_range ($range, $event) {
    return ($range->{store} // $event->{store}) eq $event->{store}
        && $event->{time} > $range->{start} + $day_s
        && $event->{time} < $range->{start} + 6 * $day_s;
}

sub make_line ($self, $event) {
    my $line = $self->SUPER::make_line($event);
    my $promotion = first { _is_in_range($_, $event) } $self->list_promotions;
    $line->{sku} = $promotion && rand() < 0.6 ? $promotion->{sku} : rand() < 0.1 ? _pick_random('never listed', undef) : _pick_random(@{ $self->{skus} });
    delete $line->{category} if rand() < 0.7;
    return $line;
}

sub _get_product ($self, $line) { return $self->{products}{ $line->{sku} // '' } // {} }
sub get_category ($self, $line) { return $line->{category} // $self->_get_product($line)->{category} }

# Versions are older than the newest plain event, so that a superseded one never sets the chain's present.
sub _create_version ($self, $transactions, $id) {
    my ($store, $kind) = (_pick_random($self->list_stores), _pick_random(qw(sale sale sale inventory footfall)));
    my %fields = (store => $store, id => $id, time => $self->get_first_time + int rand 56 * $day_s);
    my $transaction = $transactions->{ $id // 'none ' . $self->{events}{read} }{"$store $kind"} //= {versions => []};
    my $versions = $transaction->{versions};
    return ($transaction, _pick_random(@$versions)) if @$versions && rand() < 0.15;
    do { $fields{version} = int rand 1e6 } while any { $_->{version} == $fields{version} } @$versions;
    $fields{kind} = $kind ne 'sale' ? $kind : _pick_random(qw(sale sale receipt receipt), defined $id ? 'removal' : ());
    $fields{version} = _pick_random(@$versions)->{version} if $fields{kind} eq 'removal' && @$versions && rand() < 0.5;
    push @$versions, $self->make_event(%fields);
    return ($transaction, $versions->[-1]);
}

sub _is_counted ($event) { return $event && $event->{kind} ne 'removal' }

sub _supersedes ($event, $current) {
    return !$current || ($event->{version} <=> $current->{version} || _is_counted($current) && !_is_counted($event)) > 0;
}

sub _generate_version ($self, $source, $split, $has_tombstones) {
    my $transactions = $self->{transactions}{$source} //= {};
    $self->{events}{read}++;

    # Each split starts with a unique event, since a file that equals the start of another is skipped as a copy.
    my $has_id = $self->{record_counts}{"$source $split"}++ && rand() < 0.9;
    my $id = !$has_id ? undef : $self->{is_ordered} ? "$split-" . int rand 2 : 'r' . int rand 6;
    if ($has_id && $has_tombstones && $self->{is_ordered} && rand() < 0.03) {
        my @present = grep { _is_counted($_->{current}) } values %{ $transactions->{$id} };
        $_->{current} = {kind => 'removal', version => $_->{current}{version}} for @present;
        $self->{events}{counted}++ if @present;
        return {key => $id, value => undef} if @present;
    }
    my ($transaction, $event) = $self->_create_version($transactions, $id);
    my $is_accepted = _supersedes($event, $transaction->{current});
    $transaction->{current} = $event if $is_accepted;
    $self->{events}{ $is_accepted ? 'counted' : 'duplicate' }++;
    return $event->{json};
}

# Returns `count` records for one `split` of a `source` with updates.  With has_tombstones, they are Kafka messages.
sub generate_versions ($self, %options) {
    return map { $self->_generate_version(@options{qw(source split has_tombstones)}) } 1 .. $options{count};
}

sub _list_declared_tables ($self) {
    my $long_window_s = $self->{has_common_windows} ? $self->{window_s} : $day_s;
    my $list_lines = sub ($event) { $event->{kind} =~ /sale|receipt/ ? @{ $event->{lines} } : () };
    return (
        items => {
            section    => {group_by => 'sku'},
            groups     => ['sku'],
            window_s   => $long_window_s,
            list_facts => sub ($event) { map { [$_->{amount}, $_->{sku}] } $list_lines->($event) },
        },
        brands => {
            section    => {group_by => 'products.brand, category', where => 'quantity > 0', per => $self->{has_common_windows} ? 'chain' : 'store'},
            groups     => [qw(brand category)],
            window_s   => $day_s,
            list_facts => sub ($event) {
                map { [$_->{amount}, $self->_get_product($_)->{brand}, $self->get_category($_)] } grep { $_->{quantity} > 0 } $list_lines->($event);
            },
        },
        baskets => {
            section    => {from => 'receipts'},
            groups     => [],
            window_s   => $self->{window_s},
            list_facts => sub ($event) { $event->{kind} eq 'receipt' ? [sum0 map { $_->{amount} } @{ $event->{lines} }] : () },
        },
    );
}

sub _is_per_chain ($table) { return ($table->{section}{per} // '') eq 'chain' }

# Returns the settings and the key columns of each declared table, by name.
sub describe_declared_tables ($self) {
    my %tables = $self->_list_declared_tables;
    for my $table (values %tables) {
        $table = {
            section     => {%{ $table->{section} }, window => "$table->{window_s}s", 'measure.revenue' => 'sum(amount)', 'measure.facts' => 'count(*)'},
            key_columns => ['window_start', _is_per_chain($table) ? () : 'store_id', @{ $table->{groups} }],
        };
    }
    return \%tables;
}

# Each line has the key columns, window_end, revenue and facts.
sub _compute_declared_table ($self, $table) {
    my (%revenues, %fact_counts);
    for my $event (@{ $self->{counted} }) {
        my @store = _is_per_chain($table) ? () : $event->{store};
        my ($start, $end) = Test::Model::format_window(@store ? $self->{zone}{ $store[0] } : 'UTC', $table->{window_s}, $event->{time});
        for my $fact ($table->{list_facts}->($event)) {
            my ($amount, @groups) = @$fact;
            my $key = join '|', $start, @store, (map { $_ // '(unknown)' } @groups), $end;
            $revenues{$key} += $amount;
            $fact_counts{$key}++;
        }
    }
    return [sort map { join '|', $_, Test::Model::format_decimal($revenues{$_}), $fact_counts{$_} } keys %revenues];
}

# Valid once every dimension row is revealed, and every revised promotion recounted.
sub compute_tables ($self) {
    my @current = map { $_->{current} } map { values %$_ } map { values %$_ } values %{ $self->{transactions} };
    local $self->{counted} = [@{ $self->{counted} }, grep { _is_counted($_) } @current];
    my %declared = $self->_list_declared_tables;
    return {%{ $self->SUPER::compute_tables }, map { $_ => $self->_compute_declared_table($declared{$_}) } keys %declared};
}

1;
