"""The names on our spans, shared by the code that writes them and the code that reads them.

The GenAI conventions are still in development and their published constants lag, so they are spelled here.
"""

SCOPE = "whichspan"

# GenAI conventions: tools and runs.
OPERATION = "gen_ai.operation.name"
TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"
WORKFLOW_NAME = "gen_ai.workflow.name"
AGENT_NAME = "gen_ai.agent.name"
CONVERSATION = "gen_ai.conversation.id"

# GenAI conventions: model calls.
PROVIDER = "gen_ai.provider.name"
REQUEST_PREFIX = "gen_ai.request."
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"

# General conventions.
ERROR_TYPE = "error.type"
FUNCTION = "code.function.name"  # "module.qualified_name"

# Steps and runs hold their values as JSON text, as tools do under the GenAI names.
STEP_NAME = "whichspan.step.name"
INPUT = "whichspan.input"
OUTPUT = "whichspan.output"
STREAMED = "whichspan.streamed"  # true when the result is the list of a generator's items
EFFECT = "whichspan.effect"
INTERRUPTED = "whichspan.interrupted"  # the type of a cancellation or other control flow that ended the call

# Searchable tags: this prefix and a value path, such as "whichspan.result.rate".
TAG_PREFIX = "whichspan."
INPUT_DIGEST = "whichspan.input_digest"
KEY_FINGERPRINT = "whichspan.key_fingerprint"  # on a run's outermost call, and wherever something was hidden
CUT = "whichspan.cut"  # names of this span's attributes that were cut, separated by commas
CAPTURE = "whichspan.capture"  # why values are absent or partial: "calls", "final", "only" or "no_messages"

# On a run's outermost call.
LABEL_PREFIX = "whichspan.label."
MILESTONE_PREFIX = "whichspan.milestone."  # boolean
SAMPLE_WEIGHT = "whichspan.sample.weight"  # how many runs this one stands for; absent means 1

KEPT = "whichspan.kept"  # why the run is exported whatever the rate; such a run has weight 1
DROPPED_SPANS = "whichspan.dropped_spans"  # spans of a kept run that did not fit in memory
RUNNING = "whichspan.running"  # on a marker span: the name of a call still open when the run turned slow

# The first violation is spelled out for searching; VIOLATIONS is a JSON list of all of them.
VIOLATION = "whichspan.violation"
VIOLATION_RULE = "whichspan.violation.rule"
VIOLATION_PATH = "whichspan.violation.path"
VIOLATION_VALUE = "whichspan.violation.value"
VIOLATION_MESSAGE = "whichspan.violation.message"
VIOLATION_BLOCKED = "whichspan.violation.blocked"
VIOLATIONS = "whichspan.violations"  # [{"rule", "path", "value", "message", "blocked"}]
