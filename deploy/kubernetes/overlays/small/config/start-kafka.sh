set -eu
/opt/kafka/bin/kafka-storage.sh format --ignore-formatted \
    --cluster-id cmVzY2luZC1zbWFsbC0wMQ --config /config/server.properties
exec /opt/kafka/bin/kafka-server-start.sh /config/server.properties
