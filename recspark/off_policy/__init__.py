"""Estimate from a log what another model would have earned. See docs/off-policy.md.

`reweighted_log` has the terms of `ips`, `snips`, `dm` and `dr`, and `position_based_log` those of
`pbm`. `rewards` and `rewards_by_position` add them up, and the checks say when not to believe them.
The examination curve that `pbm` needs comes from `position_bias`.
"""
