"""Send a plan to a SLURM cluster. submit.py packs its runs into jobs, and job.py runs one."""
