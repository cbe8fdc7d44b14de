"""Parts of a policy that refer to nothing. Each is a contract or a redaction that silently does not hold."""

from collections.abc import Iterator, Mapping

from whichspan.definitions.patterns import is_glob
from whichspan.policy import Contract, Policy
from whichspan.policy.schema import name_matches
from whichspan.policy.table import nearest
from whichspan.values.paths import parse_path

# Each tool, step or run by name, with its parameters where they are known.
Known = Mapping[str, set[str] | None]


def unmatched_names(policy: Policy, known: Known) -> Iterator[str]:
    references = [
        *(("[[contract]]", each.tool or "", _paths_of(each)) for each in policy.contract),
        *(
            ("comes_from", source[0], (source[1].text,))
            for each in policy.contract
            if (source := each.source())
        ),
        *(("[redact.paths]", name, paths) for name, paths in policy.redact.paths.items()),
        *(("[capture.only]", name, paths) for name, paths in policy.capture.only.items()),
        *(("[effects]", name, ()) for name in policy.effects),
    ]
    for table, glob, paths in references:
        found = [parameters for name, parameters in known.items() if name_matches(glob, [name])]
        if not found:
            yield f"{table}: {glob!r} matches no tool, step or run{_hint(glob, known)}"
        elif None not in found:
            parameters = set().union(*filter(None, found))
            for path in map(parse_path, paths):
                if path.names_no_parameter_of(parameters):
                    hint = _hint(str(path.parts[0]), parameters)
                    yield f"{table}: {path.text!r} matches no parameter of {glob}{hint}"


def _paths_of(contract: Contract) -> tuple[str, ...]:
    return (contract.path, *(path.text for path, _ in contract.conditions()))


def _hint(word: str, valid: Mapping[str, object] | set[str]) -> str:
    spelling = None if is_glob(word) else nearest(word, valid)
    return f"; did you mean {spelling!r}?" if spelling else ""
