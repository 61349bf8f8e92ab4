# One of everything, on one machine. docs/deploy.md has the commands.
name: rescind

x-rescind: &rescind
  image: rescind:0.1.0
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 40s
  environment:
    RESCIND_KAFKA: kafka:9092
    RESCIND_CASSANDRA: cassandra:9042
    RESCIND_REPLICAS: "1"
    RESCIND_PARTITIONS: "4"
    RESCIND_MASTER_KEY: ${RESCIND_MASTER_KEY:?make one with openssl rand -base64 32, and keep it}
  depends_on:
    setup: {condition: service_completed_successfully}

services:
  kafka:
    image: apache/kafka:4.4.0
    entrypoint: [sh, /config/start-kafka.sh]
    environment: {KAFKA_HEAP_OPTS: -Xmx512m, LOG_DIR: /tmp}
    volumes: ["./kubernetes/overlays/small/config:/config:ro", "kafka:/var/lib/kafka/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/kafka/9092"]
      interval: 5s
      retries: 30

  cassandra:
    image: cassandra:5.0.9
    user: cassandra
    entrypoint: [cassandra, -f, "-Dcassandra.config=file:///config/cassandra.yaml"]
    environment: {MAX_HEAP_SIZE: 1G, CASSANDRA_LOG_DIR: /tmp}
    volumes: ["./kubernetes/overlays/small/config:/config:ro", "cassandra:/var/lib/cassandra"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/cassandra/9042"]
      interval: 5s
      retries: 60

  # The one service that builds the image. The others wait for it, and so find the image there.
  setup:
    <<: *rescind
    build: {context: .., dockerfile: deploy/docker/service.Dockerfile}
    pull_policy: build
    command: [cluster, setup]
    restart: on-failure:5
    depends_on:
      kafka: {condition: service_healthy}
      cassandra: {condition: service_healthy}

  gateway:
    <<: *rescind
    command: [serve, --cluster, --auth, --host=0.0.0.0, --port=8750, "--metrics=0.0.0.0:9464"]
    ports: ["127.0.0.1:8750:8750"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8750/readyz').raise_for_status()"]
      start_period: 60s

  processor:
    <<: *rescind
    command: [process, --host=0.0.0.0, --port=8421]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8421/readyz').raise_for_status()"]
      start_period: 60s

  # It needs an operator's token, which only a running cluster can issue.
  replay:
    <<: *rescind
    profiles: [replay]
    image: rescind-worker:0.1.0
    build: {context: .., dockerfile: deploy/docker/worker.Dockerfile}
    pull_policy: build
    command: [replay, --follow, --all-spaces, --model=/model, "--metrics=0.0.0.0:9464"]
    environment:
      RESCIND_LEDGER: http://gateway:8750
      RESCIND_TOKEN: ${RESCIND_TOKEN:-}
    depends_on:
      gateway: {condition: service_healthy}

volumes:
  kafka:
  cassandra:
