"""The one reader and writer of settings files."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli_w
from msgspec.inspect import LiteralType, StructType, Type, type_info

from tbscreen.core.durable import write_durably
from tbscreen.core.errors import BadInput

MAX_SETTINGS_BYTES = 2**21
MAX_KEY_PARTS = 32
# tomllib's time and memory grow with the square of a dotted key's length.
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+[^\s.,=][^\r\n.,=]*+){{{MAX_KEY_PARTS}}}")

Shape = TypeVar("Shape")


class BadSettings(BadInput):
    code = "bad-settings"


def read_settings(path: Path, shape: type[Shape]) -> Shape:
    """Read TOML into `shape`. Keys and choices may be in any letter case.

    Give `shape` forbid_unknown_fields=True, so that a misspelt key cannot pass for a default.
    """
    with path.open("rb") as file:
        content = file.read(MAX_SETTINGS_BYTES + 1)
    if len(content) > MAX_SETTINGS_BYTES:
        raise BadSettings(
            f"{path} is over {MAX_SETTINGS_BYTES >> 20} MB. Check that it is the settings file."
        )
    try:
        table = _parsed(content.decode("utf-8-sig"))
        return msgspec.convert(
            _choices_in_lower_case(_plain_keys(table), type_info(shape)), shape, strict=False
        )
    except UnicodeDecodeError:
        raise BadSettings(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise BadSettings(
            f"{path}: {error}. Correct that setting; write name = value, "
            "with a decimal point in numbers and quotes around text."
        ) from None


def write_settings(path: Path, settings: object, *, mode: int = 0o600) -> None:
    text = tomli_w.dumps(_without_none(msgspec.to_builtins(settings)))
    write_durably(path, text.encode(), mode=mode)


def _parsed(text: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise ValueError(f"a name has over {MAX_KEY_PARTS} parts")
    return tomllib.loads(re.sub("\r\n?", "\n", text))


def _plain_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    plain = {key.lower().replace("-", "_"): _plain_keys(item) for key, item in value.items()}
    if len(plain) < len(value):
        raise ValueError("one setting is given twice")
    return plain


def _choices_in_lower_case(value: Any, kind: Type) -> Any:
    if isinstance(kind, LiteralType) and isinstance(value, str):
        return value.lower() if value.lower() in kind.values else value
    if isinstance(kind, StructType) and isinstance(value, dict):
        kinds = {field.encode_name: field.type for field in kind.fields}
        return {key: _choices_in_lower_case(value[key], kinds.get(key, Type())) for key in value}
    return value


def _without_none(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_none(item) for key, item in value.items() if item is not None}
