"""Compares a JSON reply with an earlier one, or with one that a document shows."""

import operator


def differences(expected, found, alike=operator.eq, path=()):
    """Each `(path, expected, found)` where they differ. `found` may have more fields."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, value in expected.items():
            if key in found:
                yield from differences(value, found[key], alike, (*path, key))
            else:
                yield (*path, key), value, "(absent)"
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(*pair, alike, (*path, index))
    elif not alike(expected, found):
        yield path, expected, found
