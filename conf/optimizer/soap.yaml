# One-sided SOAP, which needs fewer steps than Adam, but costlier ones.
name: soap
weight_decay: 0.01
