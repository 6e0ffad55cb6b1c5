"""Send a plan to a SLURM cluster.

request.py says what each job asks for, submit.py packs the runs into jobs, sbatch.py submits them,
and job.py runs one on its node.
"""
