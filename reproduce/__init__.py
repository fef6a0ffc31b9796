"""The experiments of the paper as data, and the programs that run and report them."""
