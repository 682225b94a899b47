"""The only code that knows CmdStan: getting it, compiling with it and running its programs."""

from rtstan.lazy import submodules

__getattr__ = submodules(__name__)
