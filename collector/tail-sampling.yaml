# Optional tail sampling, for traces that cross services. Load it after collector.yaml:
#
#   --config=collector.yaml --config=tail-sampling.yaml
#
# The sampler decides once per trace, and later spans inherit that decision. An agent can outlast any
# wait, so spans that matter go round the sampler as well, and reach Jaeger whatever it decided.
processors:
  tail_sampling:
    decision_wait: ${env:TAIL_SAMPLING_WAIT:-60s}
    num_traces: 50000 # waiting at once; past this the oldest is lost
    decision_cache:
      sampled_cache_size: 500000
      non_sampled_cache_size: 500000
    policies:
      - name: matters
        type: ottl_condition
        ottl_condition:
          error_mode: ignore
          span:
            - &matters >-
              span.attributes["whichspan.violation"] == true
              or span.attributes["whichspan.kept"] != nil
              or span.status.code == STATUS_CODE_ERROR
      - name: share-of-the-rest
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:TAIL_SAMPLING_PERCENT:-10}

  # A filter drops what its condition matches. These two are opposites, so no span is sent twice.
  filter/already_sent:
    error_mode: ignore
    trace_conditions:
      - *matters
  filter/left_to_the_sampler:
    error_mode: ignore
    trace_conditions:
      - >-
        not (span.attributes["whichspan.violation"] == true
        or span.attributes["whichspan.kept"] != nil
        or span.status.code == STATUS_CODE_ERROR)

service:
  pipelines:
    traces:
      processors: [memory_limiter, tail_sampling, filter/already_sent, transform/searchable_numbers, transform/storable_lengths]
    traces/round_the_sampler:
      receivers: [otlp, jaeger]
      processors: [memory_limiter, filter/left_to_the_sampler, transform/searchable_numbers, transform/storable_lengths]
      exporters: [otlp_grpc/jaeger]
