"""Where progress messages go: to standard output, or to the `logging` module."""

_is_interactive = True


def enable_interactive_logging() -> None:
    """Print progress to standard output, which is the default."""
    global _is_interactive
    _is_interactive = True


def disable_interactive_logging() -> None:
    """Send progress to the logger "crosstrain" at the level INFO, and draw no bars."""
    global _is_interactive
    _is_interactive = False


def is_interactive_logging_enabled() -> bool:
    """Whether progress goes to standard output, and not to the logger "crosstrain"."""
    return _is_interactive


def say(text: str) -> None:
    if _is_interactive:
        print(text, flush=True)
    else:
        import logging  # slow to import, and seldom wanted

        logging.getLogger("crosstrain").info("%s", text)
