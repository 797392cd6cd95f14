"""The patterns with which a Flux source leaves files out of its artifact. They are written as in `.gitignore`."""

from fnmatch import fnmatchcase


def is_ignored(path: str, rules: list[tuple[str, str]]) -> bool:
    """Each rule is the folder that it is for, which has the path in it, and a line. The last that matches decides."""
    for folder, line in reversed(rules):
        if _matches(path.removeprefix(f"{folder}/").split("/"), line.removeprefix("!")):
            return not line.startswith("!")
    return False


def patterns(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip() and line[0] != "#"]


def _matches(parts: list[str], pattern: str) -> bool:
    """A pattern that matches a folder matches all that is in it."""
    if pattern.endswith("/"):
        parts, pattern = parts[:-1], pattern[:-1]
    if "/" not in pattern:
        return any(fnmatchcase(part, pattern) for part in parts)
    pattern = pattern.removeprefix("/")
    if "**" in pattern:
        loose = f"/{pattern}".replace("/**/", "*/")
        return any(fnmatchcase("/" + "/".join(parts), each) for each in (loose, f"{loose}/*"))
    globs = pattern.split("/")
    return len(globs) <= len(parts) and all(map(fnmatchcase, parts, globs))
