"""Studies that simulate many data sets and fit each one."""
