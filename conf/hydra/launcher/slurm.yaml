defaults:
  - slurm_schema
  # Your site's settings: see conf/local/slurm.yaml.example.
  - optional /local@_here_: slurm
