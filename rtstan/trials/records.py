"""Reading JSON: trials as records, however the program that saved them wrapped them."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from rtstan.errors import InputError

_OPENING = re.compile(r'\s*(?:\[\s*\]\s*)*(?:\[\s*)*\{\s*"')
_BETWEEN = re.compile(r"\s*")


class NotRecordsError(InputError):
    """The JSON is whole, and describes something other than trials."""


def looks_like_json(text: str) -> bool:
    """Servers such as JATOS save JSON in files named `.txt`."""
    return bool(_OPENING.match(text))


def read_records(name: str, text: str, rt_words: Collection[str]) -> pd.DataFrame:
    """The records of all the JSON values in `text`, or the one object of columns that it holds."""
    values = list(_values(text))
    if len(values) == 1 and isinstance(values[0], dict) and not _tables_in(values[0]):
        if all(isinstance(column, list | dict) for column in values[0].values()):
            return pd.DataFrame(values[0], dtype=object)
        raise _not_records(name)
    records = [record for value in values for record in _records(name, value, rt_words)]
    return pd.DataFrame(records, dtype=object)


def _values(text: str) -> Iterator[Any]:
    """One value after another, with or without a line to each."""
    decoder, position = json.JSONDecoder(), 0
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        value, position = decoder.raw_decode(text, gap.end())
        yield value


def _records(name: str, value: Any, rt_words: Collection[str]) -> list[dict[str, Any]]:
    """A list's records; a record itself; or a wrapper's, each with the wrapper's other fields."""
    if isinstance(value, list):
        return [record for item in value for record in _records(name, item, rt_words)]
    if not isinstance(value, dict):
        raise _not_records(name)
    tables = _tables_in(value)
    if not tables or _has_rt(value, rt_words):
        return [value]
    timed = [table for table in tables if any(_has_rt(record, rt_words) for record in table)]
    if len(timed or tables) > 1:
        raise _not_records(name)
    shared = {key: field for key, field in value.items() if not isinstance(field, list | dict)}
    return [shared | record for record in (timed or tables)[0]]


def _tables_in(wrapper: dict[str, Any]) -> list[list[dict[str, Any]]]:
    lists = [field for field in wrapper.values() if isinstance(field, list) and field]
    return [items for items in lists if all(isinstance(item, dict) for item in items)]


def _has_rt(record: dict[str, Any], rt_words: Collection[str]) -> bool:
    return any(key.casefold() in rt_words for key in record)


def _not_records(name: str) -> NotRecordsError:
    return NotRecordsError(f'{name} is not one list of records, such as [{{"rt": 0.53}}, ...].')
