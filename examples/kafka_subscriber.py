"""Keep an exact copy of which memories a cluster serves, with only kafka-python and msgspec.

python examples/kafka_subscriber.py 127.0.0.1:9092
"""

import argparse
from collections import defaultdict

from kafka import KafkaConsumer
from msgspec import msgpack

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("brokers", help="HOST:PORT, or several with commas")
parser.add_argument("--topic", default="rescind.changes")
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
# A message may come again. Keep its position in one store with the copy, which here is in memory.
dealt_with, live, suspended = {}, defaultdict(set), defaultdict(set)
EFFECTS = {
    "committed": (live, set.update),
    "restored": (live, set.update),
    "withheld": (live, set.difference_update),
    "suspended": (suspended, set.update),
    "resumed": (suspended, set.difference_update),
    "space_deleted": (live, set.intersection_update),
}

try:
    for message in consumer:
        change = msgpack.decode(message.value)
        space, position = change["space"], (change["seq"], change["index"])
        if position > dealt_with.get(space, (0, 0)):
            if change["type"] in EFFECTS:
                copy, apply = EFFECTS[change["type"]]
                apply(copy[space], change["ids"])
            served = len(live[space] - suspended[space])
            print(
                f"{space}: {change['type']} {' '.join(change['ids'])}; {served} served", flush=True
            )
            dealt_with[space] = position
        consumer.commit()
except KeyboardInterrupt:
    pass
finally:
    consumer.close()
