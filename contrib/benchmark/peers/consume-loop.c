/* Consumes and discards every message of a topic, which is the lower bound on the cost of a librdkafka
 * reader.
 */
#include <glib.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH_MESSAGES = 1000, BATCH_WAIT_MS = 10, ERROR_SIZE = 512 };

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("usage: consume-loop BROKERS TOPIC PARTITIONS MESSAGES\n", stderr);
        return 2;
    }

    /* Before 2.2, librdkafka sleeps for a second whenever its queue fills, so the queue is unlimited. */
    const char *const settings[][2] = {
        {"bootstrap.servers", argv[1]},      {"group.id", "consume-loop"},
        {"enable.auto.commit", "false"},     {"enable.auto.offset.store", "false"},
        {"queued.min.messages", "10000000"}, {"queued.max.messages.kbytes", "2000000"},
        {"fetch.wait.max.ms", "10"},
    };
    char why[ERROR_SIZE];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        if (rd_kafka_conf_set(conf, settings[i][0], settings[i][1], why, sizeof why) != RD_KAFKA_CONF_OK)
            g_error("%s", why);
    rd_kafka_t *kafka = rd_kafka_new(RD_KAFKA_CONSUMER, conf, why, sizeof why);
    if (!kafka)
        g_error("%s", why);

    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, argv[2], nullptr);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    for (int partition = 0; partition < atoi(argv[3]); partition++)
        rd_kafka_consume_start_queue(topic, partition, 0, queue);

    rd_kafka_message_t *messages[BATCH_MESSAGES];
    for (long long left = atoll(argv[4]); left > 0;) {
        ssize_t count =
            rd_kafka_consume_batch_queue(queue, BATCH_WAIT_MS, messages, MIN(left, BATCH_MESSAGES));
        for (ssize_t i = 0; i < count; i++, left--) {
            if (messages[i]->err)
                g_error("%s", rd_kafka_message_errstr(messages[i]));
            rd_kafka_message_destroy(messages[i]);
        }
    }
    return 0;
}
