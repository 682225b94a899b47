"""Response time as decision time plus sensorimotor time, after Meibodi et al. (2022)."""
