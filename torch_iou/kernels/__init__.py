"""The arithmetic. `api` lists the jobs that each backend offers, and the `*_spec` modules their arguments.

`portable` states the rules plainly, for numpy and torch. In the other backends, a job's file has the same name.
"""
