# A full disk, a failed write or a failed sync, at any step of a batch, only delays commits.
use v5.36;
use Test::More;
use List::Util qw(shuffle);
use Test::Chain qw(count_occurrence is_long_run);
use Test::Disk;
use Test::Process;
use Test::Util qw(create_temp_directory wait_until);

# A batch over two shards, with two spills, takes about 20 steps, so these steps reach into the next batch.
local $ENV{TILLRING_SPILL_EVENTS} = 20;
my @steps = 0 .. 23;

sub append_events_until ($node, $description, $condition) {
    return $node->wait_for($description, sub { $condition->() || $node->get_live_status->{events}{read} >= $node->get_sent_count && !$node->append_model_events(30) });
}

sub assert_waits_for_space ($node, $name) {
    $node->append_model_events(30);
    my $status = $node->wait_for('a disk space problem', sub { my $now = $node->get_live_status; "@{ $now->{problems} }" =~ /No space left|disk is full/ && $now });
    ok(!$status->{healthy} && $status->{events}{read} < $node->get_sent_count, "$name: status reports the problem, and nothing new is committed");
    return;
}

for my $io_uring (qw(on off)) {
    subtest "io_uring = $io_uring" => sub {
        if (my $skip_reason = Test::Disk::get_skip_reason()) { plan skip_all => $skip_reason }
        my $disk = Test::Disk->new;
        my $node = Test::Chain->new(pipeline => {state => $disk->path('state'), shards => 2, io_uring => $io_uring});
        $node->append_model_events(300)->start->wait_for_all_events;
        for my $fault (qw(full write sync)) {
            for my $step (is_long_run() ? @steps : (shuffle @steps)[0 .. 5]) {
                $disk->schedule_fault($fault => $step);
                my $location = append_events_until($node, "the $fault fault", sub { $disk->get_triggered_fault($fault) });
                assert_waits_for_space($node, $location) if $fault eq 'full';
                $disk->clear_faults;
                $node->append_model_events(30)->wait_for_all_events;
                is($node->get_live_status->{events}{read}, $node->get_sent_count, "$location: the daemon recovers without a restart");
                count_occurrence($_) for 'disk faults', "disk faults: $fault, io_uring $io_uring";
            }
        }
        $node->wait_for('health', sub { $node->get_live_status->{healthy} });
        $disk->simulate_power_loss;
        $node->kill_all_processes;
        $disk->reboot;
        is($node->get_status->{events}{read}, $node->get_sent_count, 'all that was reported is really on the disk');
        $node->assert_final_totals('tables and counters equal the model');
    };
}

subtest 'a fault during a checkpoint of the file index' => sub {
    if (my $skip_reason = Test::Disk::get_skip_reason()) { plan skip_all => $skip_reason }
    my $disk = Test::Disk->new;
    my $node = Test::Chain->new(pipeline => {shards => 1, workers => 1, trigger => '1h', io_uring => 'off'})->add_small_files;

    # After this kill the commit record lists the files, so the next run starts with the first checkpoint.
    $node->put_file('points/committed');
    $node->run('run', '--until-end', {env => {TILLRING_CRASH_POINTS => $node->path('points')}});
    ok(!-e $node->path('tillring-state/files.mdb'), 'files.mdb does not exist yet');

    # Each fault moves through the steps of that run, on a copy of the state, until it has passed files.mdb.
    # A worker applies its journal meanwhile, so its steps come between those of the index.
    my ($first_step, $interleaved_steps_max) = (0, 6);
    for my $fault (qw(full write sync)) {
        my ($step, $stride, @hit_steps) = ($first_step, $first_step ? 1 : 8);
        while (1) {
            my $state = $disk->path("$fault-$step");
            Test::Process->spawn([qw(cp -r), $node->path('tillring-state'), $state])->get_output;
            $disk->schedule_fault($fault => $step);
            my $run = $node->configure(pipeline => {state => $state})->spawn('run', '--until-end');
            wait_until("the $fault fault", sub { $disk->get_triggered_fault($fault) || !$run->is_running });
            my $location = $disk->get_triggered_fault($fault) // '';
            $disk->clear_faults;
            $run->finish;
            if ($location =~ /files\.mdb\z/) {
                push @hit_steps, $step;
                $node->assert_final_totals("$location: each file counts once");
            } elsif (!$location || (@hit_steps && $step > $hit_steps[-1] + $interleaved_steps_max)) {
                last;
            }

            # Creating files.mdb-lock takes more than 8 steps, so the long stride cannot skip it.
            $stride = 1 if $location =~ /files\.mdb/;
            $step += $stride;
        }
        ok(scalar @hit_steps, "a $fault fault hits files.mdb, at steps @hit_steps") or last;
        $first_step = $hit_steps[0] - $interleaved_steps_max if $fault eq 'full';
    }
};

subtest 'a real filesystem that fills' => sub {
    my $directory = create_temp_directory();
    my $mount = Test::Process->spawn([qw(mount -t tmpfs -o size=8m tillring), $directory])->finish;
    plan skip_all => 'needs permission to mount' if $mount->{wait_status};
    my $node = Test::Chain->new(pipeline => {state => "$directory/state"});
    my $has_succeeded = eval {
        $node->append_model_events(300)->start->wait_for_all_events;
        for my $name ('while running', 'with lock files still to make') {
            unlink glob "$directory/state/shards/*-lock" if $name =~ /lock/ && $node->stop;
            Test::Process->spawn([qw(dd if=/dev/zero bs=4k), "of=$directory/ballast"])->finish;
            if ($name =~ /lock/) {
                like($node->run('export', 'sales')->{stderr}, qr/No space left/, 'export names the cause');
                $node->start;
            }
            assert_waits_for_space($node, $name);
            unlink "$directory/ballast";
            $node->wait_for_all_events;
        }
        $node->stop;
        $node->assert_final_totals('and nothing is lost');
    };
    ok($has_succeeded, 'the daemon resumes when space is freed') or diag $@;
    Test::Process->spawn([qw(umount --lazy), $directory])->get_output;
};

done_testing;
