"""The commands of `lewis-hydra`. Data goes to standard output, and messages to standard error."""
