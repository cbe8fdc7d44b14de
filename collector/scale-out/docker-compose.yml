# The scale-out form, on one host so that it can be tried: a balancer, two samplers, Jaeger and
# OpenSearch. It takes the place of the single-machine stack, on the same ports and network.
#
#   docker compose -f collector/scale-out/docker-compose.yml up -d
name: whichspan-scale-out

x-long-running: &long-running
  restart: unless-stopped
  logging:
    driver: local

x-collector: &collector
  <<: *long-running
  image: ${COLLECTOR_IMAGE:-otel/opentelemetry-collector-contrib:0.165.0}
  depends_on:
    prepare-volumes:
      condition: service_completed_successfully

x-sampler: &sampler
  <<: *collector
  command:
    - --config=/etc/whichspan/collector.yaml
    - --config=/etc/whichspan/tail-sampling.yaml
  environment:
    LISTEN_HOST: 0.0.0.0
    JAEGER_OTLP_ADDRESS: jaeger:14317
    COLLECTOR_QUEUE_DIR: /queue
    TAIL_SAMPLING_PERCENT: ${TAIL_SAMPLING_PERCENT:-10}
    TAIL_SAMPLING_WAIT: ${TAIL_SAMPLING_WAIT:-60s}

services:
  collector:
    <<: *collector
    command:
      - --config=/etc/whichspan/collector.yaml
      - --config=/etc/whichspan/scale-out/balancer.yaml
    environment:
      LISTEN_HOST: 0.0.0.0
      SAMPLERS: "[sampler-1:4317, sampler-2:4317]"
      COLLECTOR_QUEUE_DIR: /queue
    volumes: ["..:/etc/whichspan:ro", "balancer-queue:/queue"]
    ports:
      - 127.0.0.1:${OTLP_GRPC_PORT:-4317}:4317
      - 127.0.0.1:${OTLP_HTTP_PORT:-4318}:4318

  # Not replicas of one service: a queue's file can be opened by one Collector only.
  sampler-1:
    <<: *sampler
    volumes: ["..:/etc/whichspan:ro", "sampler-1-queue:/queue"]
  sampler-2:
    <<: *sampler
    volumes: ["..:/etc/whichspan:ro", "sampler-2-queue:/queue"]

  jaeger:
    <<: *long-running
    image: &jaeger-image ${JAEGER_IMAGE:-jaegertracing/jaeger:2.12.0}
    command:
      - --config=/etc/whichspan/scale-out/jaeger-opensearch.yaml
    environment:
      LISTEN_HOST: 0.0.0.0
      OPENSEARCH_URL: http://opensearch:9200
      JAEGER_UI_CONFIG: /etc/whichspan/jaeger-ui.js
    volumes: ["..:/etc/whichspan:ro"]
    ports:
      - 127.0.0.1:${JAEGER_UI_PORT:-16686}:16686
    networks: [default, storage]
    depends_on:
      opensearch:
        condition: service_healthy

  # One node with no login, which only Jaeger can reach. In production, use your own cluster.
  opensearch:
    <<: *long-running
    image: ${OPENSEARCH_IMAGE:-opensearchproject/opensearch:2.19.1}
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
      OPENSEARCH_JAVA_OPTS: -Xms1g -Xmx1g
    volumes: ["opensearch-data:/usr/share/opensearch/data"]
    networks: [storage]
    healthcheck:
      test: [CMD, curl, --silent, --fail, "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow"]
      interval: 10s
      start_period: 120s

  # A new volume belongs to root, and the Collector runs as user 10001.
  prepare-volumes:
    image: *jaeger-image
    user: root
    network_mode: none
    entrypoint: [chown, "10001:10001", /balancer, /sampler-1, /sampler-2]
    volumes: ["balancer-queue:/balancer", "sampler-1-queue:/sampler-1", "sampler-2-queue:/sampler-2"]

volumes:
  balancer-queue:
  sampler-1-queue:
  sampler-2-queue:
  opensearch-data:

networks:
  default:
    name: whichspan
  storage:
    internal: true
