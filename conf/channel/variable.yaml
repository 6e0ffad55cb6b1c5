# Messages may end early.
variable: true
