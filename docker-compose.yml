# The OpenTelemetry Collector and Jaeger: `docker compose up -d`, send spans to
# http://localhost:4318 and open http://localhost:16686.
#
# Neither program asks for a password, so ports are published on 127.0.0.1 only. A service in a
# container of its own joins the network `whichspan` and sends to http://collector:4318.
name: whichspan

x-long-running: &long-running
  restart: unless-stopped
  depends_on:
    prepare-volumes:
      condition: service_completed_successfully
  logging:
    driver: local

services:
  collector:
    <<: *long-running
    image: ${COLLECTOR_IMAGE:-otel/opentelemetry-collector-contrib:0.165.0}
    command:
      - --config=/etc/whichspan/collector.yaml
      # - --config=/etc/whichspan/tail-sampling.yaml
    environment:
      LISTEN_HOST: 0.0.0.0
      JAEGER_OTLP_ADDRESS: jaeger:14317
      COLLECTOR_QUEUE_DIR: /queue
      TAIL_SAMPLING_PERCENT: ${TAIL_SAMPLING_PERCENT:-10}
      TAIL_SAMPLING_WAIT: ${TAIL_SAMPLING_WAIT:-60s}
    volumes:
      - ./collector:/etc/whichspan:ro
      - collector-queue:/queue
    ports:
      - 127.0.0.1:${OTLP_GRPC_PORT:-4317}:4317
      - 127.0.0.1:${OTLP_HTTP_PORT:-4318}:4318
      # For services on the old jaeger-client libraries.
      - 127.0.0.1:${JAEGER_THRIFT_COMPACT_PORT:-6831}:6831/udp
      - 127.0.0.1:${JAEGER_THRIFT_BINARY_PORT:-6832}:6832/udp
      - 127.0.0.1:${JAEGER_GRPC_PORT:-14250}:14250
      - 127.0.0.1:${JAEGER_THRIFT_HTTP_PORT:-14268}:14268

  jaeger:
    <<: *long-running
    image: &jaeger-image ${JAEGER_IMAGE:-jaegertracing/jaeger:2.12.0}
    command:
      - --config=/etc/whichspan/jaeger.yaml
    environment:
      LISTEN_HOST: 0.0.0.0
      JAEGER_DATA_DIR: /badger
      JAEGER_RETENTION: ${JAEGER_RETENTION:-336h}
      JAEGER_UI_CONFIG: /etc/whichspan/jaeger-ui.js
    volumes:
      - ./collector:/etc/whichspan:ro
      - jaeger-data:/badger
    ports:
      - 127.0.0.1:${JAEGER_UI_PORT:-16686}:16686
    stop_grace_period: 60s # Badger flushes its tables on the way down
    healthcheck:
      test: [CMD, wget, --quiet, --output-document=/dev/null, "http://127.0.0.1:13134/status"]
      interval: 10s
      start_period: 60s

  # A new volume belongs to root, and both programs run as user 10001.
  prepare-volumes:
    image: *jaeger-image
    user: root
    network_mode: none
    entrypoint: [chown, "10001:10001", /queue, /badger]
    volumes:
      - collector-queue:/queue
      - jaeger-data:/badger

volumes:
  collector-queue:
  jaeger-data:

networks:
  default:
    name: whichspan
