"""Text of several lines that is meant to be read."""


class Text(str):
    """A string that a notebook or a prompt shows as `print` does, with no quotes or escapes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)
