"""Kernel ridges on several views of the curves, and their stack."""
