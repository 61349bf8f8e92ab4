"""Follow a cluster's revocations with nothing of Rescind: only kafka-python and msgspec.

python examples/kafka_subscriber.py 127.0.0.1:9092
"""

import argparse

from kafka import KafkaConsumer
from msgspec import msgpack

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("brokers", help="HOST:PORT, or several with commas")
parser.add_argument("--topic", default="rescind.revocations")
parser.add_argument("--group", default="example")
options = parser.parse_args()

consumer = KafkaConsumer(
    options.topic,
    bootstrap_servers=options.brokers.split(","),
    group_id=options.group,
    auto_offset_reset="earliest",
    enable_auto_commit=False,
    max_poll_records=1,
)
# A message may come again. Keep this beside the data that you change, or make repeats harmless.
dealt_with = {}

try:
    for message in consumer:
        revocation = msgpack.decode(message.value)
        space, position = revocation["space"], (revocation["seq"], revocation["index"])
        if position > dealt_with.get(space, (0, 0)):
            print(f"{space}: {revocation['cause']} {' '.join(revocation['roots'])}")
            for name in ("revoked", "quarantined", "sessions", "compensations", "irreversible"):
                if revocation[name]:
                    print(f"  {name}: {' '.join(revocation[name])}")
            print(flush=True)
            dealt_with[space] = position
        consumer.commit()
except KeyboardInterrupt:
    pass
finally:
    consumer.close()
