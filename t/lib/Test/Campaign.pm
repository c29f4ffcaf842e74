# A Test::Chain with every feature that corrects totals: updates, late dimension rows, declared tables, recounts,
# restores, and sinks that follow them.  The fault campaign and the power cuts share it, and add the faults.
#
#   my $node = Test::Campaign->new;
#   $node->add_file_events(30)->start->reveal_dimension_rows(0.1)->start_recount;
#   $node->stop;
#   $node->assert_exact;
#
# TILLRING_TEST_SINKS names the sinks, from file, kafka, postgres and bigquery.
package Test::Campaign;

use v5.36;
use parent 'Test::Chain';
use Carp qw(croak);
use File::Path qw(remove_tree);
use IO::Select ();
use IO::Socket::UNIX ();
use List::Util qw(sum0);
use Test::Chain qw(count_occurrence pick_random);
use Test::CorrectionModel;
use Test::Kafka;
use Test::More;
use Test::Sink::BigQuery;
use Test::Sink::File;
use Test::Sink::Kafka;
use Test::Sink::Postgres;
use Test::Util qw(from_json to_json);

my %sink_constructors = (
    file     => sub { Test::Sink::File->new },
    kafka    => sub { Test::Sink::Kafka->new(Test::Kafka->start_mock) },
    postgres => sub { Test::Sink::Postgres->new },
    bigquery => sub { Test::Sink::BigQuery->new },
);

sub create_model ($class, %options) { return Test::CorrectionModel->new(%options) }
sub get_update_settings ($class) { return (updates => 'on', 'field.version' => 'version', 'type.cancel' => 'cancelled') }

sub new ($class, %sections) {
    my $self = $class->SUPER::new(
        'source amendments'  => {kind => 'file', path => 'amendments', $class->get_update_settings},
        'dimension products' => {path => 'products.csv'},
        %sections
    );
    mkdir $self->path($_) for qw(amendments points);
    $self->{tables} = $self->model->describe_declared_tables;
    $self->{recounted_revisions} = {};
    $self->configure(map { ("table $_" => $self->{tables}{$_}{section}) } keys %{ $self->{tables} });
    $self->add_sink($_, $sink_constructors{$_}->()) for split ' ', $ENV{TILLRING_TEST_SINKS} // 'file kafka postgres';
    return $self->reveal_dimension_rows(0.3);
}

sub _list_table_names ($self) { return qw(sales stores velocity), sort keys %{ $self->{tables} } }

sub add_sink ($self, $name, $sink) {
    $self->{sinks}{$name} = $sink;
    $sink->declare_table($_, $self->{tables}{$_}{key_columns}) for sort keys %{ $self->{tables} };
    my %section = (%{ $sink->create_tables->make_section }, tables => join ', ', $self->_list_table_names);
    return $self->configure("sink $name" => {%section, every => pick_random(qw(100ms 500ms 2s))});
}

sub get_sinks ($self) { return $self->{sinks} }

# Appends up to $count plain events, and as many versions of transactions.
sub add_file_events ($self, $count) {
    my $file = pick_random(qw(a b c));
    $self->append_events("amendments/$file.jsonl", $self->model->generate_versions(source => 'amendments', split => $file, count => 1 + int rand $count));
    return $self->append_model_events(1 + int rand $count);
}

# A running daemon watches the files, so each is replaced in one step.
sub _write_dimensions ($self) {
    rename $self->put_file('new.csv', $self->model->format_products_csv), $self->path('products.csv') or croak $!;
    rename $self->put_file('new.csv', $self->model->format_stores_csv), $self->path('stores.csv') or croak $!;
    return $self;
}

sub reveal_dimension_rows ($self, $probability) {
    $self->model->reveal_dimension_rows($probability);
    return $self->_write_dimensions;
}

# Asks the daemon for a recount, unless one is pending.  It either applies a new category of a promotion, or covers a
# range that is already right and must then change nothing.
sub start_recount ($self) {
    return $self if $self->poll_recount;
    my $promotion = rand() < 0.6 && pick_random($self->model->list_promotions);
    if ($promotion) {
        $self->model->revise_promotion($promotion);
        my $response = $self->_write_dimensions->send_request('reload') or return $self;
        croak "reload: $response->{error}" if $response->{error};
    }
    my $range = $promotion || $self->model->pick_range_without_promotion;
    local $SIG{PIPE} = 'IGNORE';
    my $socket = IO::Socket::UNIX->new(Peer => $self->get_socket_path) or return $self;
    note "recount @{ $range->{arguments} }";
    say {$socket} "recount @{ $range->{arguments} }";
    $self->{recount} = {%$range, socket => $socket};
    return $self;
}

# A table per chain counts the changes of each shard's part of a row, which can cancel, so its totals are compared instead.
sub _count_changes ($self, $report) {
    my $is_per_chain = sub ($table) { ($self->{tables}{ $table->{name} }{section}{per} // '') eq 'chain' };
    return $report->{changed_windows} + sum0
        map { $is_per_chain->($_) ? to_json($_->{before}) ne to_json($_->{after}) : $_->{changed_rows} } @{ $report->{tables} };
}

# Takes the response to the recount if there is one.  Returns true while it is pending.
sub poll_recount ($self) {
    my $recount = $self->{recount} or return 0;
    return 1 if !IO::Select->new($recount->{socket})->can_read(0);
    delete $self->{recount};
    my $response = from_json(readline($recount->{socket}) // '{"error":"the daemon was killed"}');
    if ($response->{error}) {
        like($response->{error}, qr/was killed|signal 9|reloaded meanwhile|stopped first|Input\/output error/, 'only a fault ends a recount early');
        count_occurrence('recounts that a fault ended');
        return 0;
    }
    count_occurrence('recounts that committed');
    $self->{recounted_revisions}{ $recount->{sku} } = $recount->{revision} if $recount->{sku};
    is($self->_count_changes($response), 0, 'a recount of a range that is right changes nothing') or diag to_json($response) if !$recount->{sku};
    return 0;
}

# Works with or without a daemon.
sub make_backup ($self) {
    $self->{backed_up_revisions} = {%{ $self->{recounted_revisions} }};
    $self->get_output('backup', 'backups');
    return $self;
}

sub has_backup ($self) { return $self->{backed_up_revisions} }

# Replaces the state of a daemon that has ended.  The recounts since the backup are lost with that state.
sub restore_backup ($self) {
    $self->poll_recount;
    remove_tree($self->get_socket_path =~ s{/[^/]+\z}{}r);
    $self->get_output('restore', 'backups');
    $self->{recounted_revisions} = {%{ $self->{backed_up_revisions} }};
    count_occurrence('restores');
    return $self;
}

sub export_tables ($self) {
    my $tables = $self->SUPER::export_tables;
    while (my ($name, $table) = each %{ $self->{tables} }) {
        $tables->{$name} = Test::Model::format_rows($name, $self->export_table($name), [@{ $table->{key_columns} }, qw(window_end revenue facts)]);
    }
    return $tables;
}

# Between splits, the order of reading decides which versions are duplicates.
sub normalize_counters ($self, $counters) {
    return $self->model->{is_ordered} ? $counters : {%$counters, counted => $counters->{counted} + $counters->{duplicate}, duplicate => undef};
}

# Without a daemon, applies the corrections that are still due.  Then compares the state and each sink with the model.
sub assert_exact ($self) {
    $self->poll_recount;
    $self->reveal_dimension_rows(1);
    for my $promotion (grep { $_->{revision} != ($self->{recounted_revisions}{ $_->{sku} } // 0) } $self->model->list_promotions) {
        $self->get_output('recount', @{ $promotion->{arguments} });
    }
    $self->assert_final_totals('tables and counters equal the model');
    $self->{sinks}{$_}->assert_equals_export($self, "the $_ sink equals export", tables => [$self->_list_table_names], allows_zero_rows => 1)
        for sort keys %{ $self->{sinks} };
    return;
}

1;
