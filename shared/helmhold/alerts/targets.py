"""How a button says which Holds it answers.

approve has no store, so the list travels in the message and comes back in the signed click. A short list
is the button's value. A long one is spread over block ids, and the value is its hash.
"""

import base64
import json
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import TypeAdapter

from helmhold.model.base import digest
from helmhold.model.errors import BadInput, Refused

# A message can have 50 blocks, and this many of them are free to carry the list.
MAX_CARRIERS = 32

_MAX_VALUE = 2000
# A block id has up to 255 characters.
_CHUNK = 248
_MAX_UNPACKED = 2**20
# Each prefix names a format, because a button can be clicked after helmhold has been upgraded.
_INLINE, _SPREAD, _CARRIER = "list1:", "hash1:", "part"


class Target(NamedTuple):
    cluster: str
    hold: str
    question: str


class Packed(NamedTuple):
    value: str
    # Ids for the message's blocks.
    carriers: list[str]


def pack(targets: Sequence[Target]) -> Packed:
    # The list is stored by column, because similar values compress better when they are next to each other.
    columns = json.dumps(list(zip(*targets, strict=True)), separators=(",", ":"))
    text = base64.urlsafe_b64encode(zlib.compress(columns.encode())).decode()
    if len(_INLINE + text) <= _MAX_VALUE:
        return Packed(_INLINE + text, [])
    chunks = (text[start : start + _CHUNK] for start in range(0, len(text), _CHUNK))
    return Packed(_SPREAD + digest(text, length=32), [f"{_CARRIER}{n:02}:{chunk}" for n, chunk in enumerate(chunks)])


def unpack(value: str, block_ids: Sequence[str]) -> list[Target]:
    text = value.removeprefix(_INLINE)
    if value.startswith(_SPREAD):
        text = "".join(each.partition(":")[2] for each in sorted(block_ids) if each.startswith(_CARRIER))
        if value != _SPREAD + digest(text, length=32):
            raise Refused("the list changed while you were looking at it; read it again, then answer")
    try:
        content = zlib.decompressobj().decompress(base64.urlsafe_b64decode(text), _MAX_UNPACKED)
        columns = TypeAdapter(tuple[list[str], list[str], list[str]]).validate_json(content)
        return [Target(*row) for row in zip(*columns, strict=True)]
    except (ValueError, zlib.error):
        raise BadInput("this version of helmhold cannot read that button; answer with the CLI") from None
