"""Kafka topics, as their consumer sees them."""

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic


async def create_topic(server, topic, largest=2000):
    admin = AIOKafkaAdminClient(bootstrap_servers=server)
    await admin.start()
    await admin.create_topics([NewTopic(topic, 1, 1, topic_configs={"max.message.bytes": str(largest)})])
    await admin.close()


async def produce(server, topic, messages, **options):
    async with AIOKafkaProducer(bootstrap_servers=server, **options) as producer:
        for key, value in messages:
            await producer.send_and_wait(topic, value, key)


async def consumed(server, topic):
    async with AIOKafkaConsumer(bootstrap_servers=server, auto_offset_reset="earliest") as consumer:
        consumer.assign([partition := TopicPartition(topic, 0)])
        return [await consumer.getone() for _ in range((await consumer.end_offsets([partition]))[partition])]
