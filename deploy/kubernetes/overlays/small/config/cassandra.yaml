cluster_name: rescind
num_tokens: 1
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
# This node has the only copy of each key.
commitlog_sync: batch
# A snapshot would keep keys that were erased.
auto_snapshot: false
listen_address: 127.0.0.1
rpc_interface: eth0
start_native_transport: true
data_file_directories: [/var/lib/cassandra/data]
commitlog_directory: /var/lib/cassandra/commitlog
hints_directory: /var/lib/cassandra/hints
saved_caches_directory: /var/lib/cassandra/saved_caches
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters: [{seeds: "127.0.0.1:7000"}]
