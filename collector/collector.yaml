# The OpenTelemetry Collector: receives spans, makes nested numbers searchable, and queues
# everything on disk until Jaeger has stored it. It samples nothing; see tail-sampling.yaml.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4317
        max_recv_msg_size_mib: 20 # the same as over HTTP
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4318
  jaeger:
    protocols:
      thrift_compact:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:6831
      thrift_binary:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:6832
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:14250
      thrift_http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:14268

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

  # Jaeger matches a tag by its whole value, so it cannot find a number inside JSON. This gives each
  # of a span's first 100 numbers, the result's before the arguments', a tag of its own:
  #
  #   {"items": [{"name": "tea", "price": 2.50}]}  ->  whichspan.result.items[0].price = "2.5"
  #
  # The language has no loops and reads every JSON number as a double, so most of the work is done
  # on the text. `$$` is a literal `$`.
  transform/searchable_numbers:
    error_mode: silent # a value that is not JSON gets no tags
    trace_statements:
      - context: span
        conditions:
          - span.attributes["gen_ai.tool.call.result"] != nil
          - span.attributes["gen_ai.tool.call.arguments"] != nil
          - span.attributes["whichspan.output"] != nil
          - span.attributes["whichspan.input"] != nil
        statements:
          # Take both values. For a result that is a string, take the JSON that it holds.
          - set(span.cache["result"], Coalesce([span.attributes["gen_ai.tool.call.result"], span.attributes["whichspan.output"], "null"]))
          - set(span.cache["arguments"], Coalesce([span.attributes["gen_ai.tool.call.arguments"], span.attributes["whichspan.input"], "null"]))
          - set(span.cache["result"], String(span.cache["result"]))
          - set(span.cache["arguments"], String(span.cache["arguments"]))
          - set(span.cache["result"], ParseJSON(Format("[%s]", [span.cache["result"]]))[0]) where IsMatch(span.cache["result"], "^\"[\\[{]")
          # Join those that are JSON into one document. Its last member ends the next pattern's last match.
          - set(span.cache["text"], "{")
          - >-
            set(span.cache["text"], Format("%s\"result\":%s,", [span.cache["text"], span.cache["result"]]))
            where Len(span.cache["result"]) <= 262144 and not HasPrefix(span.cache["result"], "\"")
            and Len(ParseJSON(Format("[%s]", [span.cache["result"]]))) == 1
          - >-
            set(span.cache["text"], Format("%s\"arguments\":%s,", [span.cache["text"], span.cache["arguments"]]))
            where Len(span.cache["arguments"]) <= 262144
            and Len(ParseJSON(Format("[%s]", [span.cache["arguments"]]))) == 1
          - set(span.cache["text"], Concat([span.cache["text"], "\"end\":null}"], ""))

          # Every leaf but a number becomes {}, which holds its place in a list and flattens to nothing.
          - replace_pattern(span.cache["text"], "((?:\"(?:[^\"\\\\]|\\\\.)*\"\\s*:|[^\"tfn])*)(?:\"(?:[^\"\\\\]|\\\\.)*\"|true|false|null)", "$${1}{}")
          # A key becomes "#key", to tell it from an index, or a bare "#" if it holds a space or one of "\.[]*#@:,=
          - replace_pattern(span.cache["text"], "\"(?:([^\\s\\pZ\"\\\\.\\[\\]*#@:,=]+)|(?:[^\"\\\\]|\\\\.)*)\"", "\"#$${1}\"")
          # Mark each number with @, and blank those after the hundredth.
          - replace_pattern(span.cache["text"], "([:,\\[])\\s*([-\\d][-+.\\deE]*)", "$${1}@$${2}@")
          - set(span.cache["parts"], ExtractPatterns(span.cache["text"], "(?s)^(?P<first>(?:[^@]*@){200})(?P<rest>.*)")) where Len(Split(span.cache["text"], "@")) > 201
          - replace_pattern(span.cache["parts"]["rest"], "@[^@]*@", "{}") where span.cache["parts"] != nil
          - set(span.cache["text"], Concat([span.cache["parts"]["first"], span.cache["parts"]["rest"]], "")) where span.cache["parts"] != nil
          # Plain numbers keep their digits, as text, without trailing zeros.
          - replace_pattern(span.cache["text"], "@(?:(-?\\d+)(?:\\.0+)?|(-?(?:[1-9]\\d*\\.\\d*|0\\.0{0,5}(?:[1-9]\\d*)?)[1-9])0*)@", "\"$${1}$${2}\"")
          # Those that need or have an exponent go through a double; the ones that do not fit it get no tag.
          - replace_pattern(span.cache["text"], "@(-?(?:\\d(?:\\.\\d{1,16})?[eE][-+]?[0-2]?\\d?\\d|0\\.0{6,200}\\d{1,15}))@", "$${1}")
          - replace_pattern(span.cache["text"], "@[^@]*@", "{}")
          # flatten runs the indexes of a list in a list together ("0.1" as "01"), so put a map between them.
          - replace_pattern(span.cache["text"], "\\[", "{\"~\":[")
          - replace_pattern(span.cache["text"], "\\]", "]}")

          - set(span.cache["tags"], ParseJSON(span.cache["text"]))
          - flatten(span.cache["tags"], "whichspan")
          - delete_matching_keys(span.cache["tags"], "#(\\.|$$)|^.{256}")
          - stringify_all(span.cache["tags"])
          - replace_all_patterns(span.cache["tags"], "value", "^-0$$", "0")
          - replace_all_patterns(span.cache["tags"], "key", "\\.~\\.(\\d+)", "[$${1}]")
          - replace_all_patterns(span.cache["tags"], "key", "#", "")
          - merge_maps(span.attributes, span.cache["tags"], "insert") # never over the service's own tag

  # Badger refuses a whole span if one of its values nears 65,000 bytes. whichspan's own values are
  # shorter; other libraries' prompts, embeddings and stack traces are cut here, and marked.
  transform/storable_lengths:
    error_mode: ignore
    trace_statements:
      - context: resource
        statements:
          - stringify_all(resource.attributes) where Len(String(resource.attributes)) > 60000
          - truncate_all(resource.attributes, 60000, true, "[cut by the Collector]")
      - context: spanevent
        statements:
          - set(spanevent.name, Substring(spanevent.name, 0, 4000, true)) where Len(spanevent.name) > 4000
          - stringify_all(spanevent.attributes) where Len(String(spanevent.attributes)) > 60000
          - truncate_all(spanevent.attributes, 60000, true, "[cut by the Collector]")
      - context: span
        statements:
          - set(span.name, Substring(span.name, 0, 4000, true)) where Len(span.name) > 4000
          - set(span.status.message, Concat([Substring(span.status.message, 0, 59000, true), "[cut by the Collector]"], "")) where Len(span.status.message) > 60000
          - truncate_all(span.attributes, 60000, true, "[cut by the Collector]")
      # Jaeger stores a list or a map as its JSON. Cut those that are too long, and leave every other type as it is.
      - context: span
        conditions:
          - Len(String(span.attributes)) > 60000
        statements:
          - set(span.cache["cut"], span.attributes)
          - stringify_all(span.cache["cut"])
          - truncate_all(span.cache["cut"], 60000, true, "[cut by the Collector]")
          - set(span.cache["cut"], String(span.cache["cut"]))
          - set(span.cache["cut"], "{}") where Len(Split(span.cache["cut"], "[cut by the Collector]")) == 1
          # Keep only the members that were cut.
          - replace_pattern(span.cache["cut"], "(\"(?:[^\"\\\\]|\\\\.)*\":\"(?:[^\"\\\\]|\\\\.)*\\[cut by the Collector\\]\",?)|\"(?:[^\"\\\\]|\\\\.)*\":\"(?:[^\"\\\\]|\\\\.)*\",?", "$${1}")
          - replace_pattern(span.cache["cut"], ",}$$", "}")
          - merge_maps(span.attributes, ParseJSON(span.cache["cut"]), "update")

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_OTLP_ADDRESS:-127.0.0.1:14317}
    tls:
      insecure: true
    timeout: 60s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 24h # per batch, from its first attempt
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824 # when it is full, senders are told to retry
      batch:
        sizer: items
        min_size: 1
        max_size: 512
        flush_timeout: 200ms

extensions:
  file_storage:
    directory: ${env:COLLECTOR_QUEUE_DIR:-.whichspan-stack/collector}
    create_directory: true
    fsync: true
    compaction:
      directory: ${env:COLLECTOR_QUEUE_DIR:-.whichspan-stack/collector}
      on_rebound: true
      cleanup_on_start: true
  health_check:
    endpoint: ${env:LISTEN_HOST:-127.0.0.1}:13133

service:
  extensions: [file_storage, health_check]
  pipelines:
    traces:
      receivers: [otlp, jaeger]
      processors: [memory_limiter, transform/searchable_numbers, transform/storable_lengths]
      exporters: [otlp_grpc/jaeger]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:LISTEN_HOST:-127.0.0.1}
                port: 8888
