# Receiver starts with new weights every so many steps.
reset_receiver_every: 500
