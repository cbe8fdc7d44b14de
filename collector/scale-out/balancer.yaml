# The first of two tiers of Collectors: it sends all spans of a trace to the same sampler. Any number
# of balancers can run side by side, given the same SAMPLERS. Load it after ../collector.yaml.
exporters:
  load_balancing:
    routing_key: traceID
    resolver:
      static:
        hostnames: ${env:SAMPLERS} # a list, such as [sampler-1:4317, sampler-2:4317]
    protocol:
      otlp:
        tls:
          insecure: true
        timeout: 30s
        # Each sampler's own queue would be in memory. Without it, a failure returns to the one below.
        sending_queue:
          enabled: false
        retry_on_failure:
          enabled: false
    timeout: 60s
    retry_on_failure:
      enabled: true
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 24h
    sending_queue:
      enabled: true
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824
      num_consumers: 10

service:
  pipelines:
    traces:
      processors: [memory_limiter]
      exporters: [load_balancing]
