"""JSON merge patches."""

from helmhold.model.base import Json


def merged(first: Json, second: Json) -> Json:
    """Two merge patches as one."""
    both = {key for key in second if isinstance(first.get(key), dict) and isinstance(second[key], dict)}
    return first | second | {key: merged(first[key], second[key]) for key in both}


def apply_merge_patch(obj: Json, patch: Json) -> Json:
    result = dict(obj)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = apply_merge_patch(obj.get(key) or {}, value) if isinstance(value, dict) else value
    return result


def merge_patch_between(before: Json, after: Json) -> Json:
    patch: Json = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if before.get(key) != value:
            both = isinstance(before.get(key), dict) and isinstance(value, dict)
            patch[key] = merge_patch_between(before[key], value) if both else value
    return patch
