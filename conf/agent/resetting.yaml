# Receiver starts afresh every so many steps.
reset_receiver_every: 500
