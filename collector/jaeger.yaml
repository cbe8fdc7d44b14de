# Jaeger 2 on Badger, an embedded store for one machine. Spans arrive from the Collector.
extensions:
  jaeger_storage:
    backends:
      traces:
        badger:
          ephemeral: false # the default, true, ignores the directories
          directories:
            keys: ${env:JAEGER_DATA_DIR:-.whichspan-stack/jaeger}/keys
            values: ${env:JAEGER_DATA_DIR:-.whichspan-stack/jaeger}/values
          ttl:
            spans: ${env:JAEGER_RETENTION:-336h}

  jaeger_query:
    storage:
      traces: traces
    ui:
      config_file: ${env:JAEGER_UI_CONFIG:-collector/jaeger-ui.js}
    enable_tracing: false
    http:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:16686
    grpc:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:16685

  healthcheckv2:
    use_v2: true
    http:
      endpoint: ${env:LISTEN_HOST:-127.0.0.1}:13134

receivers:
  otlp:
    protocols:
      grpc:
        # Not 4317, so that Jaeger and the Collector can share a host.
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:14317
        # Above the largest request that the Collector takes, plus the tags that it adds.
        max_recv_msg_size_mib: 64

exporters:
  jaeger_storage_exporter:
    trace_storage: traces

service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    # No batching: a span stays in the Collector's disk queue until it has been written here.
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
