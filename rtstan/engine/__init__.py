"""The only code that knows CmdStan: getting it, compiling with it and running its programs."""
