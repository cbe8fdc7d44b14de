# Jaeger on OpenSearch. It holds no state, so any number can run side by side. This file replaces
# ../jaeger.yaml: loaded on top of that one, it would leave Jaeger on Badger.
extensions:
  jaeger_storage:
    backends:
      traces:
        opensearch:
          server_urls: ["${env:OPENSEARCH_URL}"]
          max_span_age: 336h # how far back a look-up by trace id reaches; it deletes nothing
          indices:
            index_prefix: whichspan
            spans:
              shards: ${env:OPENSEARCH_SHARDS:-1}
              replicas: ${env:OPENSEARCH_REPLICAS:-0}
            services:
              shards: 1
              replicas: ${env:OPENSEARCH_REPLICAS:-0}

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
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:14317
        max_recv_msg_size_mib: 64

exporters:
  jaeger_storage_exporter:
    trace_storage: traces

service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
