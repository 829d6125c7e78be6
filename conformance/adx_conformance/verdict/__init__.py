"""From differences to outcomes and findings: the allowlist, baselines and the run record."""
