"""Options as a message suggests them, ready to be pasted into a program or a shell."""

import re
import shlex
from collections.abc import Sequence


def option_text(name: str, choice: str | float | Sequence[str | float]) -> str:
    """Like `by='Product group' (--by "Product group")`. Several choices repeat the flag."""
    choices = [choice] if isinstance(choice, str | int | float) else list(choice)
    is_word = name != "by"  # of ours, as the manual writes it, and not a name from the data
    in_python = [f'"{each}"' if isinstance(each, str) and is_word else repr(each) for each in choices]
    flags = [f"--{name}{'=' if str(each).startswith('-') else ' '}{_in_shell(str(each))}" for each in choices]
    return f"{name}={in_python[0] if len(choices) == 1 else '[' + ', '.join(in_python) + ']'} ({' '.join(flags)})"


def _is_plain(text: str) -> bool:
    """Whether double quotes keep it as it is. Unlike single ones, they also work on Windows."""
    return text.isprintable() and not re.search(r'["$`\\!]', text)


def _in_shell(text: str) -> str:
    return f'"{text}"' if _is_plain(text) and shlex.quote(text) != text else shlex.quote(text)
