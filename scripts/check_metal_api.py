"""Holds each message, enumerator and struct of src/devices/metal/api.h against Apple's metal-cpp headers.

check_metal_api.py METAL_CPP_FOLDER [API_HEADER]
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
SAME_TYPES = {
    "UInteger": "uint64_t",
    "GPUAddress": "uint64_t",
    "Integer": "int64_t",
    "CFTimeInterval": "double",
}


def kind_of(declaration: str) -> str:
    """What the calling convention sees of a type, which a name may follow. Enumerations keep their names."""
    if re.search(r"[*^\[]|\b(Id|SEL)\b", declaration):
        return "pointer"
    name = re.sub(r"\bconst\b|\w+::", "", declaration).split()[0]
    return SAME_TYPES.get(name, name)


def split_list(text: str) -> list[str]:
    return [part for part in re.split(r",(?![^(]*\))", text) if part.strip()]


def their_messages(text: str) -> dict[tuple[str, str], list[str]]:
    """The kinds of the result and the arguments, by class and selector."""
    selectors = dict(re.findall(r'_PRIVATE_DEF_SEL\((\w+),\s*"([^"]+)"', text))
    functions = re.findall(
        r"_(?:MTL|NS)_INLINE (.+?) (?:MTL|NS)::(\w+)::\w+\((.*)\)(?: const)?"
        r"\n\{([^}]*?)_PRIVATE_SEL\((\w+)\)",
        text,
    )
    messages = {}
    for result, owner, parameters, _, key in functions:
        # Object's own functions are static, with the receiver first.
        given = [
            part for part in split_list(parameters) if not re.search(r"\b(pObj|pClassName|pClass)\b", part)
        ]
        messages[owner.lower(), selectors.get(key, "")] = [kind_of(part) for part in (result, *given)]
    return messages


def message_faults(ours: str, theirs: str) -> Iterator[str | None]:
    known = their_messages(theirs)
    for owner, block in re.findall(r"namespace (\w+) \{\ninline (.*?)\}  // namespace \1", ours, re.S):
        for selector, types in re.findall(r'Message<"([^"]+)",([^>]*)>', block):
            found, used = known.get((owner.replace("_", ""), selector)), [*map(kind_of, split_list(types))]
            yield None if found == used else f"{owner}: {selector} is {used} here, and {found} there"


def enumeration_faults(ours: str, theirs: str) -> Iterator[str | None]:
    for name, base, body in re.findall(r"enum class (\w+) : (\S+) \{([^}]*)\}", ours):
        found = re.search(rf"_(?:ENUM|OPTIONS)\((\S+), {name}\) \{{([^}}]*)\}}", theirs)
        if not found or kind_of(found[1]) != kind_of(base):
            yield f"there is no enumeration {name} of {base}"
            continue
        values = {
            key: int(number) << int(shift or 0)
            for key, number, shift in re.findall(r"(\w+) = (\d+)(?: << (\d+))?,", found[2])
        }
        for key, number in re.findall(r"(\w+) = (\d+)", body):
            spellings = (key, name.removesuffix("Options") + key, name + key.removeprefix("V"))
            value = next((values[word] for word in spellings if word in values), None)
            yield None if value == int(number) else f"{name}::{key} is {number} here, and {value} there"


def struct_faults(ours: str, theirs: str) -> Iterator[str | None]:
    def fields_of(body: str) -> list[tuple[str, str]]:
        return [(kind_of(kind), name) for kind, name in re.findall(r"^ +([\w:]+) (\w+);", body, re.M)]

    for name, body in re.findall(r"struct (\w+) \{([^}]*)\}", ours):
        found = re.search(rf"^struct {name}\n\{{(.*?)^\}}", theirs, re.S | re.M)
        yield None if found and fields_of(found[1]) == fields_of(body) else f"struct {name} has other fields"


def main(headers: str, api: str = str(PROJECT / "src/devices/metal/api.h")) -> int:
    ours = Path(api).read_text()
    theirs = "\n".join(
        path.read_text() for name in ("Foundation", "Metal") for path in Path(headers, name).glob("*.hpp")
    )
    verdicts = [
        *message_faults(ours, theirs),
        *enumeration_faults(ours, theirs),
        *struct_faults(ours, theirs),
    ]
    faults = [verdict for verdict in verdicts if verdict]
    if len([*message_faults(ours, theirs)]) != ours.count("Message<"):
        faults.append("some messages lie outside a class's namespace, and were not checked")
    print("\n".join(faults) or f"all {len(verdicts)} messages, enumerators and structs agree with metal-cpp")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
