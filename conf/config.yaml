# Later entries win: a group option beats the recipe, and a key on the command line beats both.
# An option that is typed beats the experiment too.
defaults:
  - schema
  - recipe: paper
  - game: paper
  - channel: paper
  - agent: null
  - estimator: null
  - optimizer: null
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  # Runs live in folders named by their config, so Hydra's dated folders are not wanted.
  run:
    dir: .
  sweep:
    dir: ${outputs}/jobs
    subdir: .
  output_subdir: null
  job:
    name: lewis-hydra
    chdir: false
