# The split of the authors' code, which first sets aside every input with a value 0.
split: released
