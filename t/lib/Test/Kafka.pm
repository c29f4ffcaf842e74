# A private Kafka cluster, which is stopped when the object is destroyed.
#
#   my $kafka = Test::Kafka->start_mock;     # librdkafka's mock: keeps 5 MB a partition, writes no
#                                      # transaction markers, and cannot delete or grow anything
#   my $kafka = Test::Kafka->start_mock(3);  # brokers 1 to 3, which lead each topic's partitions in turn
#   my $kafka = Test::Kafka->start_real;     # Apache Kafka, for t/broker/; takes the options of contrib/kafka-broker
#   my $kafka = Test::Kafka->start_real('--cluster');    # brokers 1 to 3
#   $kafka->create_topic('sales', 2)->produce('sales', [make_sale(), make_sale()], partition => 1);
#   my $node = Test::Node->new('source tills' => $kafka->make_source_section('sales'));
package Test::Kafka;

use v5.36;
use Carp qw(croak);
use IPC::Open2 qw(open2);
use List::Util qw(all);
use MIME::Base64 qw(decode_base64 encode_base64);
use Test::Process;
use Test::Util qw(create_temp_directory from_json get_build_path get_source_directory read_file to_json wait_until);

my %broker_owner_pids;    # by broker directory

sub _connect ($class, @brokers) {
    my $pid = open2(my $replies, my $requests, get_build_path('t/lib/kafka-tool'), @brokers);
    chomp(my $brokers = <$replies> // croak 'kafka-tool did not start');
    return bless {pid => $pid, replies => $replies, requests => $requests, brokers => $brokers}, $class;
}

sub _run_broker_command (@arguments) {
    return Test::Process->spawn([get_source_directory() . '/contrib/kafka-broker', @arguments])->get_output =~ s/\n\z//r;
}

sub start_mock ($class, $brokers = 1) { return $class->_connect(mock => $brokers) }

sub start_real ($class, @options) {
    my $directory = create_temp_directory();
    $broker_owner_pids{$directory} = $$;
    my $self = $class->_connect(_run_broker_command('start', $directory, @options));
    $self->{dir} = $directory;
    return $self;
}

# Another client of the same Kafka, with its own transaction and its own pending request.
sub open_client ($self) { return ref($self)->_connect($self->{brokers}) }

sub _call ($self, $action, %request) { return $self->_send_request($action, %request)->_read_reply($action) }

sub _send_request ($self, $action, %request) {
    for my $table (grep { defined } @request{qw(properties settings)}) {
        $_ = "$_" for values %$table;
    }
    say { $self->{requests} } to_json({action => $action, %request});
    return $self;
}

sub _read_reply ($self, $action) {
    my $reply = from_json(readline($self->{replies}) // croak "kafka-tool ended during $action");
    croak "could not $action: $reply->{error}" if $reply->{error};
    return $reply->{result};
}

# The plain listener, or one that an option of start_real() adds, such as SASL_SSL or DELAY_2MS.
sub brokers ($self, $listener = undef) {
    return $listener ? (read_file("$self->{dir}/listeners") =~ m{^$listener://(.*)$}m)[0] : $self->{brokers};
}
sub ca_file ($self) { return "$self->{dir}/ca.pem" }

# The real broker's file for the start of partition 0.
sub get_first_segment_path ($self, $topic) { return "$self->{dir}/data/$topic-0/" . '0' x 20 . '.log' }

# A [source] section.
sub make_source_section ($self, $topics, %keys) {
    return {kind => 'kafka', brokers => $self->brokers, topics => $topics, %keys};
}

sub _get_broker_directory ($self, $broker) { return -d "$self->{dir}/$broker" ? "$self->{dir}/$broker" : $self->{dir} }

# A stopped broker keeps its data and its address.
sub stop ($self, $broker = 1) {
    $self->{dir} ? _run_broker_command('stop', $self->_get_broker_directory($broker)) : $self->_call('mock_stop', broker => 0 + $broker);
    return $self;
}

sub start ($self, $broker = 1) {
    $self->{dir} ? _run_broker_command('start', $self->_get_broker_directory($broker)) : $self->_call('mock_start', broker => 0 + $broker);
    return $self;
}

# Sends SIGKILL to a real broker.  Its partitions get new leaders when its session times out.
sub kill_broker ($self, $broker = 1) {
    _run_broker_command('kill', $self->_get_broker_directory($broker));
    return $self;
}

# Only for the mock.
sub set_leader ($self, $topic, $partition, $broker) {
    $self->_call('mock_set_leader', topic => $topic, partition => 0 + $partition, broker => 0 + $broker);
    return $self;
}

# After start_real('--authorizer'), refuses commits to the group.  Unless $can_describe, its coordinator is hidden too.
sub restrict_group ($self, $group, $can_describe) {
    $self->_call('restrict_group', group => $group, can_describe => $can_describe ? \1 : \0);
    return $self;
}

# The mock answers the next requests of one kind with an error.
sub inject_error ($self, $request, $error, $times = 1) {
    my %api_keys = (Produce => 0, Fetch => 1, ListOffsets => 2, OffsetCommit => 8);
    my %codes = (UNKNOWN_SERVER_ERROR => -1, LEADER_NOT_AVAILABLE => 5, NOT_LEADER_FOR_PARTITION => 6,
        REQUEST_TIMED_OUT => 7, NETWORK_EXCEPTION => 13, TOPIC_AUTHORIZATION_FAILED => 29, KAFKA_STORAGE_ERROR => 56);
    $self->_call('mock_refuse', api_key => $api_keys{$request}, code => $codes{$error}, times => 0 + $times);
    return $self;
}

sub _wait_for_partitions ($self, $topic, $count) {
    my $has_partition_count = sub {
        my $ends = eval { $self->get_end_offsets($topic) };
        return $ends && @$ends == $count;
    };
    wait_until("$count partitions in $topic", $has_partition_count);
    return $self;
}

sub create_topic ($self, $topic, $partitions = 1, %settings) {
    $self->_call('create_topic', topic => $topic, partitions => 0 + $partitions, settings => \%settings);
    return $self->_wait_for_partitions($topic, $partitions);
}

# $replicas has an array of broker ids for each partition, with the preferred leader first.
sub create_replicated_topic ($self, $topic, $replicas, %settings) {
    $self->_call('create_topic', topic => $topic, partitions => scalar @$replicas, replicas => $replicas,
        settings => \%settings);
    return $self->_wait_for_partitions($topic, scalar @$replicas);
}

# Waits until every replica is in sync and every preferred leader leads, after which no leader changes by itself.
sub wait_for_replicas ($self, $topic) {
    my $is_stable = sub {
        all { $_->{in_sync_count} == $_->{replica_count} && $_->{leader} == $_->{preferred_leader} }
            @{ $self->_call('describe_partitions', topic => $topic) };
    };
    wait_until("the replicas of $topic", $is_stable);
    return $self;
}

sub delete_topic ($self, $topic) {
    $self->_call('delete_topic', topic => $topic);
    return $self->_wait_for_partitions($topic, 0);
}

sub grow_topic ($self, $topic, $partitions) {
    $self->_call('grow_topic', topic => $topic, partitions => 0 + $partitions);
    return $self->_wait_for_partitions($topic, $partitions);
}

sub delete_records ($self, $topic, $partition, $before) {
    $self->_call('delete_records', topic => $topic, partition => 0 + $partition, before => 0 + $before);
    return $self;
}

# A message is its bytes, undef for a tombstone, or a hash of value, key, partition and timestamp_ms.  Options
# give defaults for the last three (partition 0), and also:
#   headers => {}        of text; a message may have its own
#   spread => N          distributes the messages over N partitions
#   times => N           sends them all N times over
#   codec => 'zstd'      or gzip, snappy, lz4
#   transaction => 'commit', 'abort', or 'open' to leave it for end_transaction
#   properties => {}     for librdkafka
sub produce ($self, $topic, $messages, %options) {
    $self->start_producing($topic, $messages, %options)->finish_producing;
    return ($options{transaction} // '') =~ /commit|abort/ ? $self->end_transaction($options{transaction}) : $self;
}

# Produces $messages to a new topic of one partition, and returns the topic's name.
sub produce_to_new_topic ($self, $messages) {
    my $topic = 'sales' . ++$self->{generated_topic_count};
    $self->create_topic($topic)->produce($topic, $messages);
    return $topic;
}

# The two halves of produce.  Between them, this client takes no other request.
sub finish_producing ($self) {
    $self->_read_reply('produce');
    return $self;
}

sub start_producing ($self, $topic, $messages, %options) {
    my @encoded;
    for my $input_message (@$messages) {
        my %message = (partition => @encoded % ($options{spread} // 1), %options, ref $input_message ? %$input_message : (value => $input_message));
        push @encoded, {
            (map { $_ => defined $message{$_} ? encode_base64($message{$_}, '') : undef } qw(key value)),
            (map { $_ => 0 + ($message{$_} // 0) } qw(partition timestamp_ms)),
            $message{headers} ? (headers => $message{headers}) : (),
        };
    }
    my %properties = (
        'compression.codec'                     => $options{codec} // 'none',
        'max.in.flight.requests.per.connection' => 1,    # keeps the order through retries
        'queue.buffering.max.messages'          => 10_000_000,
        'queue.buffering.max.kbytes'            => 2_000_000,
        'message.max.bytes'                     => 100_000_000,
        'batch.size'                            => 200_000,
        $options{transaction} ? ('transactional.id' => "test-$self->{pid}") : (),
        %{ $options{properties} // {} },
    );
    return $self->_send_request('produce', topic => $topic, messages => \@encoded, properties => \%properties,
        times => 0 + ($options{times} // 1));
}

sub end_transaction ($self, $outcome) {
    $self->_call('end_transaction', commit => $outcome eq 'commit' ? \1 : \0);
    return $self;
}

# Every committed message, as hashes of partition, offset, key and value.
sub consume ($self, $topic) {
    my %properties = ('group.id' => 'test', 'enable.auto.commit' => 'false', 'enable.partition.eof' => 'true',
        'fetch.wait.max.ms' => 10);
    my $messages = $self->_call('consume', topic => $topic, properties => \%properties);
    for my $message (@$messages) {
        $_ = decode_base64($_) for grep { defined } @$message{qw(key value)};
    }
    return $messages;
}

# Each is an array by partition.  A group has undef where it has committed nothing.
sub get_end_offsets ($self, $topic) { return $self->_call('end_offsets', topic => $topic) }

sub get_group_offsets ($self, $group, $topic) {
    return $self->_call('group_offsets', topic => $topic, properties => {'group.id' => $group});
}

# The data is about to be removed, so a clean shutdown would only cost time.
sub _discard_broker ($directory) {
    _run_broker_command('kill', $directory) if (delete $broker_owner_pids{$directory} // 0) == $$;
    return;
}

sub DESTROY ($self) {
    local ($?, $!, $@) = (0, 0, '');
    kill 'KILL', $self->{pid};
    waitpid $self->{pid}, 0;
    _discard_broker($self->{dir}) if $self->{dir};
    return;
}

END { _discard_broker($_) for keys %broker_owner_pids }

1;
