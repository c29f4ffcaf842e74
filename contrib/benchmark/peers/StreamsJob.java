// The sales table on Kafka Streams' Processor API, with Jackson's streaming parser and a cached, logged store in
// memory.  Messages are keyed by store, so nothing is repartitioned.  The time runs from the first record to the
// last, which leaves out joining the group.
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.QueryableStoreTypes;
import org.apache.kafka.streams.state.Stores;

public final class StreamsJob {
    private static final JsonFactory JSON = new JsonFactory();
    private static final int PLACES = 4;
    private static final int FIGURES = 5;

    /** An event, or one line of a receipt. */
    private static final class Fields {
        String type;
        String time;
        String store;
        String category;
        long quantity = 1;
        long amount;
        List<Fields> lines;

        Fields(JsonParser parser) throws IOException {
            for (String name; (name = parser.nextFieldName()) != null; ) {
                parser.nextToken();
                switch (name) {
                    case "type" -> type = parser.getText();
                    case "event_time" -> time = parser.getText();
                    case "store_id" -> store = parser.getText();
                    case "category" -> category = parser.getText();
                    case "quantity" -> quantity = parser.getLongValue();
                    case "amount" -> amount = parser.getDecimalValue().movePointRight(PLACES).longValue();
                    case "lines" -> {
                        lines = new ArrayList<>();
                        while (parser.nextToken() == JsonToken.START_OBJECT) {
                            lines.add(new Fields(parser));
                        }
                    }
                    default -> parser.skipChildren();
                }
            }
        }
    }

    private static final class Adder implements Processor<byte[], byte[], Void, Void> {
        private final CountDownLatch first;
        private final CountDownLatch all;
        private KeyValueStore<String, byte[]> sales;

        Adder(CountDownLatch first, CountDownLatch all) {
            this.first = first;
            this.all = all;
        }

        @Override
        public void init(ProcessorContext<Void, Void> context) {
            sales = context.getStateStore("sales");
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            first.countDown();
            try (JsonParser parser = JSON.createParser(record.value())) {
                parser.nextToken();
                Fields event = new Fields(parser);
                if (!event.type.equals("footfall")) {
                    // The times are all in UTC, so their first characters name the hour.
                    String prefix = event.time.substring(0, "2026-10-31T10".length()) + ',' + event.store + ',';
                    for (Fields line : event.lines == null ? List.of(event) : event.lines) {
                        add(prefix + line.category, event.type.equals("sale"), line);
                    }
                }
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            all.countDown();
        }

        private void add(String key, boolean sold, Fields line) {
            long[] change = sold
                    ? new long[] {line.amount, line.quantity, 1, 0, 0}
                    : new long[] {0, 0, 0, Math.max(line.quantity, 0), Math.max(-line.quantity, 0)};
            byte[] before = sales.get(key);
            ByteBuffer row = ByteBuffer.wrap(before == null ? new byte[FIGURES * Long.BYTES] : before.clone());
            for (int i = 0; i < FIGURES; i++) {
                row.putLong(i * Long.BYTES, row.getLong(i * Long.BYTES) + change[i]);
            }
            sales.put(key, row.array());
        }
    }

    private static KafkaStreams start(String brokers, String threads, String topic, CountDownLatch first, CountDownLatch all) {
        Topology topology = new Topology().addSource("events", topic);
        topology.addProcessor("add", () -> new Adder(first, all), "events");
        var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("sales"), Serdes.String(), Serdes.ByteArray());
        topology.addStateStore(store.withCachingEnabled(), "add");

        Properties settings = new Properties();
        settings.put("application.id", "streams-" + UUID.randomUUID()); // a new group reads from the start
        settings.put("bootstrap.servers", brokers);
        settings.put("num.stream.threads", threads);
        settings.put("state.dir", "state");
        settings.put("statestore.cache.max.bytes", 512L << 20);
        settings.put("max.poll.records", 10_000);
        settings.put("default.key.serde", Serdes.ByteArraySerde.class);
        settings.put("default.value.serde", Serdes.ByteArraySerde.class);
        KafkaStreams streams = new KafkaStreams(topology, settings);
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.PENDING_ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
        return streams;
    }

    private static void write(KafkaStreams streams, String path) throws IOException {
        var query = StoreQueryParameters.fromNameAndType("sales", QueryableStoreTypes.<String, byte[]>keyValueStore());
        try (var out = new PrintWriter(path, StandardCharsets.UTF_8); var rows = streams.store(query.enableStaleStores()).all()) {
            rows.forEachRemaining(row -> {
                String[] key = row.key.split(",", 2);
                ByteBuffer figures = ByteBuffer.wrap(row.value);
                out.print(Instant.parse(key[0] + ":00:00Z").getEpochSecond() + "," + key[1]);
                out.print("," + BigDecimal.valueOf(figures.getLong(), PLACES));
                while (figures.hasRemaining()) {
                    out.print("," + figures.getLong());
                }
                out.println();
            });
        }
    }

    /** Brokers, threads, output file, the two marks, then a name and a count for each topic; the last is timed. */
    public static void main(String[] arguments) throws IOException, InterruptedException {
        for (int at = 5; at < arguments.length; at += 2) {
            CountDownLatch first = new CountDownLatch(1);
            CountDownLatch all = new CountDownLatch(Integer.parseInt(arguments[at + 1]));
            try (KafkaStreams streams = start(arguments[0], arguments[1], arguments[at], first, all)) {
                if (at + 2 < arguments.length) {
                    all.await();
                    continue;
                }
                first.await();
                System.out.println(arguments[3]);
                all.await();
                System.out.println(arguments[4]);
                write(streams, arguments[2]);
            }
        }
    }
}
