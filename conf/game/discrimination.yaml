# Receiver picks the target out of several candidates.
name: discrimination
candidates: 5
