"""The commands' flags. They stand outside softhier, whose import takes seconds, so that --help answers at once."""
